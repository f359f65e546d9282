// A caller's identity, and the authentication flavours that establish it.
#pragma once

#include <string>

#include "rdmarpc/rpc.h"

namespace rdmarpc {

class Peer;

/// The caller, as its flavour's Authenticator found it. A cached reply is replayed only to the
/// principal that made the first call.
struct Principal {
  AuthFlavor flavor = AuthFlavor::none;
  /// Empty unless the flavour proves a name.
  std::string name;
  /// Whether `ids` are set. With AUTH_SYS they are only the caller's claim.
  bool has_ids = false;
  AuthSys ids;
};

/// Checks the credentials of one flavour. Give it to a server in ServerOptions::authenticators.
class Authenticator {
 public:
  virtual ~Authenticator() = default;

  /// For a flavour that AuthFlavor does not list, return AuthFlavor{number}.
  virtual AuthFlavor flavor() const = 0;
  /// Fills in `principal`, which starts with only its flavour, or says why the call is denied. It
  /// runs on many threads at once, and must not block. The header's views last as long as the call.
  virtual AuthStat authenticate(const CallHeader& header, const Peer& peer,
                                Principal& principal) const noexcept = 0;
};

}  // namespace rdmarpc

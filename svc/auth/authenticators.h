#pragma once

#include <memory>
#include <vector>

#include "rdmarpc/auth.h"

namespace rdmarpc::svc {

/// The flavours that a server accepts. It never changes, so shards share it without a lock.
class Authenticators {
 public:
  /// AUTH_NONE and AUTH_SYS are there unless `added` replaces them. Throws InvalidArgument.
  explicit Authenticators(const std::vector<std::shared_ptr<const Authenticator>>& added = {});

  AuthStat authenticate(const CallHeader& header, const Peer& peer, Principal& principal) const {
    // `principal` still holds the values of an earlier call. Its ids are cleared only if that call
    // may have set them, since clearing them would be most of the cost of checking AUTH_NONE.
    if (principal.flavor != AuthFlavor::none || principal.has_ids) {
      principal.ids = {};
    }
    principal.flavor = header.credential.flavor;
    principal.has_ids = false;
    principal.name.clear();
    for (const Entry& entry : entries_) {
      if (entry.flavor == principal.flavor) {
        return entry.authenticator->authenticate(header, peer, principal);
      }
    }
    return AuthStat::rejectedcred;
  }

 private:
  struct Entry {
    AuthFlavor flavor;
    std::shared_ptr<const Authenticator> authenticator;
  };

  bool add(std::shared_ptr<const Authenticator> authenticator);

  std::vector<Entry> entries_;
};

}  // namespace rdmarpc::svc

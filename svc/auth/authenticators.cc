#include "svc/auth/authenticators.h"

#include <fmt/core.h>

#include <algorithm>

#include "rdmarpc/error.h"
#include "rpc/auth_sys.h"

namespace rdmarpc::svc {
namespace {

AuthStat check_no_verifier(const CallHeader& header) {
  return header.verifier.flavor == AuthFlavor::none ? AuthStat::ok : AuthStat::badverf;
}

struct NoneAuthenticator final : Authenticator {
  AuthFlavor flavor() const override { return AuthFlavor::none; }
  AuthStat authenticate(const CallHeader& header, const Peer& /*peer*/,
                        Principal& /*principal*/) const noexcept override {
    return check_no_verifier(header);
  }
};

struct SysAuthenticator final : Authenticator {
  AuthFlavor flavor() const override { return AuthFlavor::sys; }
  AuthStat authenticate(const CallHeader& header, const Peer& /*peer*/,
                        Principal& principal) const noexcept override {
    principal.has_ids = rpc::decode_auth_sys(header.credential.body, principal.ids);
    return principal.has_ids ? check_no_verifier(header) : AuthStat::badcred;
  }
};

}  // namespace

Authenticators::Authenticators(const std::vector<std::shared_ptr<const Authenticator>>& added) {
  for (const std::shared_ptr<const Authenticator>& authenticator : added) {
    if (!authenticator) {
      throw InvalidArgument("an authenticator is null");
    }
    if (!add(authenticator)) {
      throw InvalidArgument(fmt::format("two authenticators have the flavour {}; leave one out",
                                        static_cast<uint32_t>(authenticator->flavor())));
    }
  }
  add(std::make_shared<NoneAuthenticator>());
  add(std::make_shared<SysAuthenticator>());
}

bool Authenticators::add(std::shared_ptr<const Authenticator> authenticator) {
  const AuthFlavor flavor = authenticator->flavor();
  const bool is_new = std::ranges::count(entries_, flavor, &Entry::flavor) == 0;
  if (is_new) {
    entries_.push_back({flavor, std::move(authenticator)});
  }
  return is_new;
}

}  // namespace rdmarpc::svc

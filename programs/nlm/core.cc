#include "programs/nlm/core.h"

#include <algorithm>

namespace rdmarpc::nlm {

// The outbox's thread uses the state, and the state's waiters use the outbox. Version 4 may keep
// the state alive for longer.
Core::~Core() {
  outbox.stop();
  if (owned_state_) {
    owned_state_->locks.forget_waiters(protocol_name);
  }
}

void Core::set_access_list(svc::AccessList access) {
  const std::lock_guard lock(access_mutex_);
  access_ = std::move(access);
}

Core::PeerAccess Core::access_of(const Address& host) const {
  const std::lock_guard lock(access_mutex_);
  return access_.access_of(host);
}

bool Core::is_client(const Address& host) const {
  const auto admits = [&](const std::shared_ptr<fs::Export>& exported) {
    return exported->clients().judge(host).rule != nullptr;
  };
  return allows(host) && ((state() != nullptr && !state()->clients.at(host).empty()) ||
                          std::ranges::any_of(exports->all(), admits));
}

bool denies(const Core& core, Call& call) {
  if (core.allows(call.peer().address())) {
    return false;
  }
  call.deny(AuthStat::badcred);
  return true;
}

}  // namespace rdmarpc::nlm

#include "cmd/rdmarpcd/control/version4_service.h"

#include <algorithm>

#include "base/log.h"

namespace rdmarpc::cmd {
namespace {

[[noreturn]] void no_client(uint64_t number) {
  throw Error(fmt::format("there is no client {}; see 'rdmarpcctl clients'", number));
}

}  // namespace

nfs::Version4* Version4Service::served() const {
  const std::lock_guard lock(mutex_);
  return served_.get();
}

void Version4Service::prepare(const Config& config) {
  if (served() == nullptr && !is_forwarded_ && !config.exports.empty()) {
    auto made = std::make_unique<nfs::Version4>(nfs_, server_, config.version4_options());
    const std::lock_guard lock(mutex_);
    served_ = std::move(made);
  }
}

std::string Version4Service::obstacle() const {
  if (is_forwarded_) {
    return "it is forwarded; to serve it, restart without a route for nfs/4";
  }
  return served() != nullptr ? served()->obstacle() : no_exports;
}

std::vector<nfs::ClientEntry> Version4Service::clients() const {
  return served() != nullptr ? served()->clients() : std::vector<nfs::ClientEntry>();
}

std::vector<nfs4::OperationReport> Version4Service::operations() const {
  return served() != nullptr ? served()->operations() : std::vector<nfs4::OperationReport>();
}

mgmt::ClientStates Version4Service::client(uint64_t number, size_t limit) const {
  const std::vector<nfs::ClientEntry> all = clients();
  const auto found = std::ranges::find(all, number, &nfs::ClientEntry::number);
  std::optional<std::vector<nfs::StateEntry>> states =
      found != all.end() ? served()->states(number, limit) : std::nullopt;
  if (!states) {
    no_client(number);
  }
  return {*found, std::move(*states)};
}

void Version4Service::expire(uint64_t number) {
  if (served() == nullptr || !served()->expire(number)) {
    no_client(number);
  }
}

}  // namespace rdmarpc::cmd

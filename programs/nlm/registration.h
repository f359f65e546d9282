// NLM and NSM in the host's rpcbind, beside the kernel's lockd and rpc.statd, which come and go.
#pragma once

#include <string>
#include <vector>

#include "svc/rpcbind.h"

namespace rdmarpc::nlm {

using RpcbindEntry = svc::RpcbindRegistration::Entry;

/// What is to be done to rpcbind's entries, and what then holds.
struct RegistrationPlan {
  std::vector<RpcbindEntry> unset;
  std::vector<RpcbindEntry> set;
  /// Why clients will not find this lock manager, or nothing.
  std::string obstacle;
  /// It takes version 4 from the kernel's lockd.
  bool displaces_lockd = false;
  /// An address of the host's status monitor, or nothing if this server's is registered.
  std::string host_monitor;
};

/// `wanted` has entries for NLM and NSM, `own` those that were made earlier, and `listeners` is as
/// for svc::RpcbindRegistration.
RegistrationPlan plan_registration(const std::vector<RpcbindEntry>& existing,
                                   const std::vector<RpcbindEntry>& own,
                                   const std::vector<RpcbindEntry>& wanted,
                                   const std::vector<Url>& listeners);

/// Every function may block for a few seconds.
class Registration {
 public:
  Registration() = default;
  ~Registration() { withdraw(); }
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;

  /// Gives nothing if rpcbind does not answer.
  std::optional<RegistrationPlan> update(const std::vector<RpcbindEntry>& wanted,
                                         const std::vector<Url>& listeners);
  /// Removes the entries that are still ours, and gives the kernel's lockd its own back.
  void withdraw();

 private:
  std::vector<RpcbindEntry> own_;
};

}  // namespace rdmarpc::nlm

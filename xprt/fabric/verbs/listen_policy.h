// The policy decides where a listener on an RDMA device may be, and which peers' addresses to
// believe.
//
// siw mistakes a connection that closes before it is accepted for the listener itself. It sends no
// event and frees what the id still points to, so any peer can crash the kernel. Listening there
// takes RDMARPC_ALLOW_SIW=1.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "base/fd.h"
#include "runtime/loop.h"
#include "xprt/fabric/verbs/cm_id.h"

namespace rdmarpc::xprt::fabric::verbs {

/// Tells whether to listen on one of this machine's addresses without being told to: it is on an
/// active port, of a device that may be listened on and whose peers' addresses can be checked.
bool is_safe_to_listen_on(const Address& address);

/// Returns why `id`, which is bound to `address`, must not listen now. Throws Error.
std::optional<std::string> why_not_listen(const CmId& id, const Address& address);

/// Returns why the address that a connection request gives for its sender is not to be believed.
std::optional<std::string> why_not_trust(rdma_cm_id& request, const Address& listener);

/// A NewDeviceWatch calls its handler whenever the kernel may have gained a device, even one that
/// this process cannot open. The handler must not destroy it.
class NewDeviceWatch {
 public:
  /// Throws Error.
  NewDeviceWatch(Loop& loop, std::function<void()> handler);

 private:
  void check();

  Loop& loop_;
  std::function<void()> handler_;
  Fd uevents_;
  Watch watch_;
  Timer timer_{[this] { check(); }};
};

}  // namespace rdmarpc::xprt::fabric::verbs

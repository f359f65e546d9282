// Queue pairs hold their Domain and CompletionQueue, Regions hold their Domain, and those hold the
// Device. Nothing holds them in turn, so that a device which is being removed is closed with its
// last user.
//
// A Device is a context of our own, not the one that librdmacm lends with an id. librdmacm's
// context may be closed with the last id, while Regions live on, and its asynchronous events may be
// the application's.
#pragma once

#include <infiniband/verbs.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "rdmarpc/options.h"
#include "runtime/loop.h"
#include "xprt/fabric/verbs/owned.h"

namespace rdmarpc::xprt::fabric::verbs {

class CompletionQueue;
class Domain;

/// Any thread may use a Device.
class Device : public std::enable_shared_from_this<Device> {
 public:
  /// Returns the process's one Device for `device`. Throws Error.
  static std::shared_ptr<Device> open(ibv_device* device);

  explicit Device(ibv_device* device);
  ~Device();

  ibv_context* context() const { return context_.get(); }
  const ibv_device_attr& attributes() const { return attributes_; }
  std::string name() const { return context_->device->name; }
  bool is_iwarp() const { return context_->device->transport_type == IBV_TRANSPORT_IWARP; }
  bool is_siw() const { return vendor() == Vendor::siw; }
  /// Tells whether Send With Invalidate is known to work from user space.
  bool can_invalidate() const;
  /// Tells whether type 2 memory windows are known to work from user space.
  bool has_windows(ibv_pd* domain);
  /// A Receive whose Send has invalidated a key has one of these flags. rxe passes on the kernel's
  /// own flag, which is another bit.
  unsigned invalidation_flags() const {
    return IBV_WC_WITH_INV | (vendor() == Vendor::rxe ? unsigned{IBV_WC_IP_CSUM_OK} : 0);
  }
  std::optional<unsigned> numa_node() const { return numa_node_; }
  /// Tells whether the device's queues count against RLIMIT_MEMLOCK. The software devices' are
  /// kernel memory.
  bool locks_queues() const { return !is_siw() && vendor() != Vendor::rxe; }
  /// Tells whether the device has reported a fatal error.
  bool failed() const { return failed_; }

  /// Returns the domain of all connections whose peers need no key to it. Throws Error.
  std::shared_ptr<Domain> shared_domain(const TransportOptions& options);

  /// Returns a queue of this loop and vector in which `room` entries are now reserved. Throws
  /// Error.
  std::shared_ptr<CompletionQueue> reserve_completions(Loop& loop, unsigned vector, uint32_t room);

  /// Hands each pending asynchronous event to the queue that it concerns, on whichever loop.
  void route_async_events();

 private:
  /// The vendor id identifies driver behaviour that the attributes do not report.
  enum class Vendor : uint32_t {
    mellanox = 0x02c9,
    qlogic = 0x1077,
    broadcom = 0x14e4,
    intel = 0x8086,
    siw = 0x626d74,
    rxe = 0xffffff,
  };

  Vendor vendor() const { return Vendor{attributes_.vendor_id}; }
  bool can_share_completion_queues() const;
  void route(const ibv_async_event& event);

  Owned<ibv_context, ibv_close_device> context_;
  ibv_device_attr attributes_{};
  std::optional<unsigned> numa_node_;
  std::atomic<bool> failed_{false};
  std::atomic<bool> has_made_window_{false};

  std::mutex mutex_;
  /// Two servers of one process may differ in relaxed ordering, and in NUMA placement.
  std::map<std::pair<bool, bool>, std::weak_ptr<Domain>> shared_domains_;
  std::vector<std::weak_ptr<CompletionQueue>> queues_;
};

/// Returns false from the moment that the kernel starts to remove the device.
bool is_present(const ibv_device* device);

/// Makes librdmacm close removed devices, each with its last id. Until then the removal of a
/// software device blocks. librdmacm does so only while some other device remains.
void release_removed_devices();

/// A DeviceWatch calls its handler within a second of a device coming or going. The connection
/// manager's events are not enough: it tells no wildcard listener, and nobody at all if rdma_cm was
/// loaded before ib_uverbs. The handler may destroy the DeviceWatch, if it touches nothing of its
/// own afterwards.
class DeviceWatch {
 public:
  DeviceWatch(Loop& loop, std::function<void()> handler);

 private:
  void check();

  Loop& loop_;
  std::function<void()> handler_;
  int64_t last_change_;
  Timer timer_{[this] { check(); }};
};

/// Throws the Error for a verb that failed to `action`, with the limit to raise if one was hit.
[[noreturn]] void throw_verb_error(const std::string& action, int error);

}  // namespace rdmarpc::xprt::fabric::verbs

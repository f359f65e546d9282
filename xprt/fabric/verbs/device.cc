#include "xprt/fabric/verbs/device.h"

#include <rdma/rdma_cma.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <map>

#include "base/fork.h"
#include "base/log.h"
#include "base/machine.h"
#include "rdmarpc/error.h"
#include "xprt/fabric/verbs/completion_queue.h"
#include "xprt/fabric/verbs/device_list.h"
#include "xprt/fabric/verbs/domain.h"

namespace rdmarpc::xprt::fabric::verbs {
namespace {

// A queue is locked memory on a real NIC, so the first is small. Later ones grow, so that a loop
// with thousands of connections still has few to poll.
constexpr uint32_t first_queue_size = 2048;
constexpr uint32_t queue_growth = 4;
constexpr uint32_t largest_queue_size = 1 << 17;

constexpr std::chrono::seconds watch_period{1};

BoundedLog event_log;

int64_t last_device_change() {
  struct stat status{};
  stat("/dev/infiniband", &status);
  return status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec;
}

// rxe's kernel panics when a closed window is invalidated, which any peer can ask for.
bool rxe_windows_are_allowed() {
  const char* const value = secure_getenv("RDMARPC_ALLOW_RXE_WINDOWS");
  return value != nullptr && std::string_view(value) == "1";
}

std::string fix_for(int error) {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (error == EMFILE || error == ENFILE) {
    return "raise the limit on open files (ulimit -n)";
  }
  // With a limit of 0 the kernel says EPERM.
  if ((error == ENOMEM || error == EPERM) && limit.rlim_cur != RLIM_INFINITY) {
    return fmt::format(
        "RLIMIT_MEMLOCK is {}; raise it with 'ulimit -l', LimitMEMLOCK= in a systemd unit or "
        "memlock in /etc/security/limits.conf",
        size_text(limit.rlim_cur));
  }
  if (error == EACCES || error == EPERM) {
    return "give this user access to /dev/infiniband";
  }
  return "see 'rdma resource' for what uses the device, and 'dmesg' for its driver's reason";
}

}  // namespace

void throw_verb_error(const std::string& action, int error) {
  throw Error(fmt::format("cannot {}: {}; {}", action, errno_text(error), fix_for(error)), error);
}

std::shared_ptr<Device> Device::open(ibv_device* device) {
  struct Opened {
    CreatingProcess creator;
    // An open context pins its ibv_device, so the address of a live entry is never reused.
    std::map<ibv_device*, std::weak_ptr<Device>> devices;
  };
  static constinit ForkSafeMutex mutex;
  static constinit Opened* of_process = nullptr;

  const std::lock_guard lock(mutex);
  // A forked child opens contexts of its own, or it would take its parent's events.
  if (of_process == nullptr || of_process->creator.is_inherited()) {
    of_process = new Opened;
  }
  auto& devices = of_process->devices;
  std::erase_if(devices, [](const auto& entry) { return entry.second.expired(); });
  std::shared_ptr<Device> opened = devices[device].lock();
  if (!opened || opened->failed()) {
    opened = std::make_shared<Device>(device);
    devices[device] = opened;
  }
  return opened;
}

Device::Device(ibv_device* device)
    : context_(ibv_open_device(device)), numa_node_(node_of_device(device->ibdev_path)) {
  const int error = context_ ? ibv_query_device(context(), &attributes_) : errno;
  if (!context_ || error != 0) {
    throw_verb_error(fmt::format("open RDMA device {}", device->name), error);
  }
  make_nonblocking(context_->async_fd);
}

Device::~Device() {
  if (!is_present(context_->device)) {
    release_removed_devices();
  }
}

// The capability flag covers only kernel code. Unlisted vendors' libraries may refuse the opcode:
// bnxt_re's before rdma-core 47 may fail the queue pair, as it would again for the retransmission.
bool Device::can_invalidate() const {
  constexpr std::array able{Vendor::mellanox, Vendor::qlogic, Vendor::intel, Vendor::siw,
                            Vendor::rxe};
  return (attributes_.device_cap_flags & IBV_DEVICE_MEM_MGT_EXTENSIONS) != 0 &&
         std::ranges::count(able, vendor()) != 0;
}

// Here too the flags cover only the kernel, so a window is made to see whether the library can.
bool Device::has_windows(ibv_pd* domain) {
  constexpr unsigned type_2 = IBV_DEVICE_MEM_WINDOW_TYPE_2A | IBV_DEVICE_MEM_WINDOW_TYPE_2B;
  if (vendor() == Vendor::rxe && !rxe_windows_are_allowed()) {
    return false;
  }
  if (!has_made_window_ && (attributes_.device_cap_flags & type_2) != 0 && can_invalidate()) {
    if (const Owned<ibv_mw, ibv_dealloc_mw> trial{ibv_alloc_mw(domain, IBV_MW_TYPE_2)}) {
      has_made_window_ = true;
    }
  }
  return has_made_window_;
}

// A queue pair is destroyed on one thread while another polls its queue for the rest. These
// libraries allow that. With qedr's, cxgb4's and erdma's the poll can touch freed memory.
bool Device::can_share_completion_queues() const {
  constexpr std::array able{Vendor::mellanox, Vendor::intel, Vendor::broadcom, Vendor::siw,
                            Vendor::rxe};
  return std::ranges::count(able, vendor()) != 0;
}

std::shared_ptr<Domain> Device::shared_domain(const TransportOptions& options) {
  const std::lock_guard lock(mutex_);
  std::weak_ptr<Domain>& known =
      shared_domains_[{options.relaxed_ordering, options.numa_placement}];
  std::shared_ptr<Domain> domain = known.lock();
  if (!domain) {
    domain = std::make_shared<Domain>(shared_from_this(), Domain::Scope::shared, options);
    known = domain;
  }
  return domain;
}

std::shared_ptr<CompletionQueue> Device::reserve_completions(Loop& loop, unsigned vector,
                                                             uint32_t room) {
  const bool shares = can_share_completion_queues();
  const std::lock_guard lock(mutex_);
  std::erase_if(queues_, [](const auto& queue) { return queue.expired(); });
  uint32_t size = shares ? first_queue_size : 1;
  for (const auto& entry : queues_) {
    std::shared_ptr<CompletionQueue> queue = entry.lock();
    if (shares && queue && queue->serves(loop, vector)) {
      if (queue->reserve(room)) {
        return queue;
      }
      size = std::min(size * queue_growth, largest_queue_size);
    }
  }
  // A NIC adds one entry and rounds up to a power of two, so one more would double the queue.
  size = std::max(room, std::min(size - 1, static_cast<uint32_t>(attributes_.max_cqe)));
  auto queue = std::make_shared<CompletionQueue>(shared_from_this(), loop, vector, size, room);
  queues_.push_back(queue);
  return queue;
}

void Device::route_async_events() {
  ibv_async_event event;
  while (ibv_get_async_event(context(), &event) == 0) {
    // The object that an event names cannot be destroyed before the acknowledgement.
    route(event);
    ibv_ack_async_event(&event);
  }
}

void Device::route(const ibv_async_event& event) {
  const char* const text = ibv_event_type_str(event.event_type);
  switch (event.event_type) {
    case IBV_EVENT_QP_FATAL:
    case IBV_EVENT_QP_REQ_ERR:
    case IBV_EVENT_QP_ACCESS_ERR:
      static_cast<CompletionQueue*>(event.element.qp->recv_cq->cq_context)
          ->report_fault(*static_cast<CompletionQueue::Member*>(event.element.qp->qp_context),
                         text);
      break;
    case IBV_EVENT_CQ_ERR:
      static_cast<CompletionQueue*>(event.element.cq->cq_context)->report_fault(text);
      break;
    case IBV_EVENT_DEVICE_FATAL: {
      failed_ = true;
      event_log(LogLevel::error, "RDMA device {} has failed or was removed", name());
      const std::lock_guard lock(mutex_);
      for (const auto& entry : queues_) {
        if (const auto queue = entry.lock()) {
          queue->report_fault(text);
        }
      }
      break;
    }
    // Connections outlive a short outage, and end by their own timeouts in a long one.
    case IBV_EVENT_PORT_ERR:
      event_log(LogLevel::warning, "port {} of RDMA device {} is down", event.element.port_num,
                name());
      break;
    case IBV_EVENT_PORT_ACTIVE:
      event_log(LogLevel::info, "port {} of RDMA device {} is up", event.element.port_num, name());
      break;
    // The other events need no action. The kernel follows changes of the subnet, the first Receive
    // stands in for COMM_EST, and there are no shared receive queues or alternate paths.
    default:
      event_log(LogLevel::debug, "RDMA device {}: {}", name(), text);
  }
}

bool is_present(const ibv_device* device) {
  const DeviceList list;
  // A failure to list, for want of a descriptor say, is no evidence of removal.
  return list.failed() || std::ranges::count(list.devices(), device) != 0;
}

void release_removed_devices() {
  const Owned<ibv_context*, rdma_free_devices> list(rdma_get_devices(nullptr));
}

DeviceWatch::DeviceWatch(Loop& loop, std::function<void()> handler)
    : loop_(loop), handler_(std::move(handler)), last_change_(last_device_change()) {
  timer_.start(loop_, watch_period);
}

void DeviceWatch::check() {
  timer_.start(loop_, watch_period);
  const int64_t change = last_device_change();
  if (std::exchange(last_change_, change) != change) {
    handler_();
  }
}

}  // namespace rdmarpc::xprt::fabric::verbs

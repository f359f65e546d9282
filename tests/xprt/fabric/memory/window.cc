// The memory windows of a MemoryEndpoint. A window opens and closes only when the device gets to
// the request, and keeps its region from being deregistered meanwhile.
#include "rdmarpc/error.h"
#include "tests/xprt/fabric/memory/domain.h"
#include "tests/xprt/fabric/memory/endpoint.h"

namespace rdmarpc::sim {

class MemoryEndpoint::MemoryWindow final : public fabric::Window {
 public:
  explicit MemoryWindow(MemoryEndpoint& endpoint)
      : fabric_(endpoint.fabric_), endpoint_(endpoint.self_) {
    ++fabric_.counters_.windows;
  }
  ~MemoryWindow() override {
    --fabric_.counters_.windows;
    if (MemoryEndpoint* const endpoint = *endpoint_) {
      endpoint->fabric_.check_may_block("destroying a window");
      endpoint->require(!endpoint->in_service() || !endpoint->window_uses_.contains(rkey),
                        "a window was destroyed while it was in use");
      endpoint->close_window(rkey);
      endpoint->end_window_use(rkey);
    }
  }

  bool is_of(const MemoryEndpoint& endpoint) const { return *endpoint_ == &endpoint; }

  uint32_t rkey = 0;

 private:
  MemoryFabric& fabric_;
  std::shared_ptr<MemoryEndpoint*> endpoint_;
};

std::unique_ptr<fabric::Window> MemoryEndpoint::make_window() {
  fabric_.check_may_block("making a window");
  require(stage_ >= Stage::opened && limits_.has_windows, "the device has no windows");
  if (fabric_.strikes(fabric_.device_.faults.expose)) {
    throw Error("cannot make a window: injected fault");
  }
  return std::make_unique<MemoryWindow>(*this);
}

fabric::RemoteAddress MemoryEndpoint::prepare_bind(fabric::Window& window, const Region& region,
                                                   Bytes memory,
                                                   fabric::RemoteRegion::Access access) {
  auto& own = static_cast<MemoryWindow&>(window);
  const fabric::Sge held{const_cast<std::byte*>(memory.data()),
                         static_cast<uint32_t>(memory.size()), region.key()};
  const char* const problem = domain_->acquire(held, false);
  require(problem == nullptr, problem);
  require(in_service() && on_own_loop() && own.is_of(*this),
          "prepare_bind() needs the window's own endpoint, attached and on its loop");
  require(!memory.empty(), "a window was aimed at nothing");
  require(domain_->allows_windows(held.key), "a window's region is not registered for windows");
  if (!require(!window_uses_.contains(own.rkey), "a window was aimed before it was closed")) {
    close_window(own.rkey);
    end_window_use(own.rkey);
  }
  own.rkey = fabric_.network_.next_key++;
  const uint64_t offset = scheduler().random().next() >> 1;
  window_uses_.insert({own.rkey, {WindowUse::Step::aimed, {memory, access, offset}, held}});
  return {own.rkey, offset};
}

bool MemoryEndpoint::admit_to_window(const fabric::WorkRequest& request) {
  const bool binds = request.opcode == fabric::Opcode::bind;
  const auto use = window_uses_.find(request.rkey);
  ++(binds ? fabric_.counters_.binds : fabric_.counters_.local_invalidations);
  const bool sound =
      require(request.sges.empty(), "a request for a window has elements") &&
      require(
          use != window_uses_.end() && (use->second.step == WindowUse::Step::aimed) == binds,
          binds ? "a bind names no window that was aimed" : "an invalidate names no open window");
  if (sound && binds) {
    use->second.step = WindowUse::Step::posted;
  }
  return sound;
}

void MemoryEndpoint::open_window(uint32_t rkey) {
  if (const auto use = window_uses_.find(rkey); use != window_uses_.end()) {
    use->second.step = WindowUse::Step::open;
    exposures_.insert({rkey, use->second.exposure});
    ++fabric_.counters_.remote_regions;
  }
}

bool MemoryEndpoint::close_window(uint32_t rkey) {
  const auto use = window_uses_.find(rkey);
  if (use == window_uses_.end() || use->second.step != WindowUse::Step::open) {
    return false;
  }
  use->second.step = WindowUse::Step::closed;
  exposures_.erase(rkey);
  --fabric_.counters_.remote_regions;
  return true;
}

void MemoryEndpoint::end_window_use(uint32_t rkey) {
  if (const auto use = window_uses_.extract(rkey)) {
    domain_->release(use.mapped().held);
  }
}

}  // namespace rdmarpc::sim

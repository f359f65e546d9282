#include "tests/xprt/fabric/memory/endpoint.h"

#include <algorithm>

#include "rdmarpc/error.h"
#include "tests/xprt/fabric/memory/domain.h"
#include "tests/xprt/fabric/memory/listener.h"

namespace rdmarpc::sim {
namespace {

// What InfiniBand carries in a request.
constexpr size_t max_private_data = 56;

}  // namespace

class MemoryEndpoint::MemoryRemoteRegion final : public fabric::RemoteRegion {
 public:
  MemoryRemoteRegion(MemoryEndpoint& endpoint, uint32_t rkey, uint64_t offset)
      : fabric_(endpoint.fabric_), endpoint_(endpoint.self_), rkey_(rkey), offset_(offset) {
    ++fabric_.counters_.remote_regions;
  }
  ~MemoryRemoteRegion() override {
    --fabric_.counters_.remote_regions;
    if (MemoryEndpoint* const endpoint = *endpoint_) {
      endpoint->require(endpoint->on_own_loop(), "a remote region was destroyed off its loop");
      endpoint->exposures_.erase(rkey_);
    }
  }
  uint32_t rkey() const override { return rkey_; }
  uint64_t offset() const override { return offset_; }

 private:
  MemoryFabric& fabric_;
  std::shared_ptr<MemoryEndpoint*> endpoint_;
  uint32_t rkey_;
  uint64_t offset_;
};

MemoryEndpoint::MemoryEndpoint(MemoryFabric& fabric, const Address& local, const Address& peer)
    : fabric_(fabric),
      local_address_(local),
      peer_address_(peer),
      self_(std::make_shared<MemoryEndpoint*>(this)),
      connector_(scheduler(), [this] { return advance_connection(); }),
      transmitter_(scheduler(), [this] { return transmit(); }),
      responses_(scheduler(), [this] { return respond(); }),
      send_completions_(scheduler(), [this] { return reveal(visible_sends_, finished_); }),
      receive_completions_(scheduler(), [this] { return reveal(visible_receives_, landed_); }) {
  ++fabric_.counters_.endpoints;
  fabric_.probes_.push_back(this);
}

MemoryEndpoint::~MemoryEndpoint() {
  if (stage_ >= Stage::opened) {
    fabric_.check_may_block("destroying an endpoint");
  }
  require(!in_service(), "an endpoint was destroyed while attached");
  require(self_.use_count() == 1, "an endpoint was destroyed before its remote regions or windows");
  *self_ = nullptr;
  for (std::deque<Work>* queue : {&send_queue_, &receives_}) {
    while (!queue->empty()) {
      take_back(*queue);
    }
  }
  events_ = nullptr;
  const bool unanswered = passive_ && wire_ < Wire::accepted;
  fail(unanswered ? "the connection was rejected" : "the peer disconnected", unanswered);
  if (peer_ != nullptr) {
    peer_->peer_ = nullptr;
  }
  --fabric_.counters_.endpoints;
  std::erase(fabric_.probes_, this);
}

bool MemoryEndpoint::require(bool rule, const char* broken) const {
  if (!rule) {
    scheduler().violation(broken);
  }
  return rule;
}

// A test may stand in for the loop between passes.
bool MemoryEndpoint::on_own_loop() const {
  return loop_ != nullptr && !scheduler().in_job() &&
         (loop_->is_current() || scheduler().current_loop() == nullptr);
}

void MemoryEndpoint::reject(Bytes private_data) {
  if (require(passive_ && stage_ == Stage::fresh, "reject() is for a request not yet opened")) {
    stage_ = Stage::rejected;
    if (peer_ != nullptr) {
      peer_->peer_private_data_.assign(private_data.begin(), private_data.end());
    }
    fail("the connection was rejected", true);
  }
}

void MemoryEndpoint::open(Loop& loop, fabric::QueueSizes sizes) {
  fabric_.check_may_block("opening an endpoint");
  require(stage_ == Stage::fresh, "open() came twice, or after reject()");
  require(sizes.send != 0 && sizes.receive != 0, "open() asked for an empty queue");
  if (!fabric_.plugged_ || fabric_.strikes(fabric_.device_.faults.open)) {
    stage_ = Stage::unusable;
    throw Error("cannot make the queues: injected fault");
  }
  ++fabric_.counters_.opens;
  stage_ = Stage::opened;
  loop_ = &loop;
  limits_ = fabric_.device_.limits;
  limits_.queues = {std::min(sizes.send, limits_.queues.send),
                    std::min(sizes.receive, limits_.queues.receive)};
  domain_ = fabric_.domain_for_endpoint();
  limits_.has_windows &= domain_ != nullptr;
}

std::shared_ptr<MemoryDomain> MemoryEndpoint::domain() const {
  require(stage_ >= Stage::opened, "domain() came before open()");
  return domain_;
}

void MemoryEndpoint::attach(fabric::Events& events) {
  if (require(stage_ == Stage::opened && on_own_loop(), "attach() follows open(), on its loop")) {
    if (fabric_.strikes(fabric_.device_.faults.open)) {
      throw Error("cannot watch the queues: injected fault");
    }
    stage_ = Stage::attached;
    events_ = &events;
    notify();
  }
}

void MemoryEndpoint::start(Bytes private_data) {
  if (require(stage_ == Stage::attached && on_own_loop(),
              "start() follows attach(), on its loop")) {
    require(private_data.size() <= max_private_data, "the private data is too long");
    stage_ = Stage::started;
    private_data_.assign(private_data.begin(), private_data.end());
    if (wire_ != Wire::down) {
      wire_ = passive_ ? Wire::accepting : Wire::requesting;
      connector_.wake();
    }
  }
}

// The device goes on working until the destructor, as hardware does.
void MemoryEndpoint::detach() {
  if (require(in_service() && on_own_loop(), "detach() follows attach(), once and on its loop")) {
    stage_ = Stage::detached;
    events_ = nullptr;
    unlink();
  }
}

std::unique_ptr<fabric::RemoteRegion> MemoryEndpoint::expose(Bytes memory,
                                                             fabric::RemoteRegion::Access access) {
  require(in_service() && on_own_loop(), "expose() needs an attached endpoint, on its loop");
  require(!memory.empty(), "an empty remote region was exposed");
  if (fabric_.strikes(fabric_.device_.faults.expose)) {
    throw Error("cannot expose memory: injected fault");
  }
  const uint32_t rkey = fabric_.network_.next_key++;
  // The high bits matter: Linux keeps the xid there.
  const uint64_t offset = scheduler().random().next() >> 1;
  exposures_.insert({rkey, {memory, access, offset}});
  ++fabric_.counters_.exposures;
  return std::make_unique<MemoryRemoteRegion>(*this, rkey, offset);
}

void MemoryEndpoint::stall(bool stalled) {
  stalled_ = stalled;
  if (peer_ != nullptr) {
    peer_->connector_.wake();
    peer_->transmitter_.wake();
    peer_->responses_.wake();
  }
}

void MemoryEndpoint::delay(bool delayed) {
  require(wire_ >= Wire::established, "delay() is for an established connection");
  delayed_ = delayed;
  connector_.wake();
  responses_.wake();
  stall(stalled_);
}

bool MemoryEndpoint::catch_up() {
  if (delayed_) {
    return false;
  }
  ++fabric_.counters_.late_sends;
  if (const char* const problem = take_in(in_transit_.front())) {
    require(!in_service(), problem);
    fail(problem, true);
  }
  in_transit_.pop_front();
  delay(false);
  return true;
}

bool MemoryEndpoint::advance_connection() {
  if (wire_ == Wire::down) {
    return false;
  }
  if (is_behind()) {
    return catch_up();
  }
  if (news_) {
    fail(news_->reason, news_->fault);
    return true;
  }
  const bool answering = wire_ == Wire::accepting || wire_ == Wire::accepted;
  if (wire_ != Wire::requesting && (!answering || peer_->stalled_)) {
    return false;
  }
  if (!link_holds()) {
    return true;
  }
  if (wire_ == Wire::requesting) {
    send_request();
  } else if (wire_ == Wire::accepting) {
    wire_ = Wire::accepted;
    peer_->peer_private_data_ = private_data_;
    peer_->become_established();
  } else {
    become_established();
  }
  return true;
}

void MemoryEndpoint::send_request() {
  if (fabric_.network_.unreachable_host == local_address_.host()) {
    wire_ = Wire::requested;
    return;
  }
  const auto& listeners = fabric_.network_.listeners;
  if (const auto found = listeners.find(peer_address_.port()); found != listeners.end()) {
    peer_ = found->second->take_request(peer_address_, local_address_);
  }
  if (peer_ == nullptr) {
    fail("connection refused; check that a server listens there", true);
    return;
  }
  wire_ = Wire::requested;
  peer_->wire_ = Wire::requested;
  peer_->passive_ = true;
  peer_->peer_ = this;
  peer_->peer_private_data_ = private_data_;
}

void MemoryEndpoint::become_established() {
  if (wire_ < Wire::established) {
    wire_ = Wire::established;
    limits_.read_depth = std::min(limits_.read_depth, peer_->limits_.read_depth);
    established_due_ = true;
    notify();
  }
}

void MemoryEndpoint::fail(std::string reason, bool fault) {
  if (wire_ == Wire::down) {
    return;
  }
  wire_ = Wire::down;
  ending_ = {std::move(reason), fault};
  if (peer_ != nullptr) {
    peer_->news_ = ending_;
    peer_->connector_.wake();
  }
  // A fault may overtake completions that were on their way.
  if (!fault || scheduler().random().one_in(2)) {
    visible_sends_ = finished_;
    visible_receives_ = landed_;
  }
  notify();
}

void MemoryEndpoint::notify() {
  if (events_ != nullptr && !is_linked()) {
    loop_->add(*this);
  }
}

bool MemoryEndpoint::poll() {
  unlink();
  bool any = false;
  while (events_ != nullptr && deliver_one()) {
    any = true;
  }
  return any;
}

bool MemoryEndpoint::deliver_one() {
  if (std::exchange(established_due_, false)) {
    told_established_ = true;
    events_->established();
    return true;
  }
  // The two queues are not ordered with each other: a reply may come before its call's completion.
  if (visible_sends_ != 0 && (visible_receives_ == 0 || scheduler().random().one_in(2)) &&
      deliver_completion()) {
    return true;
  }
  if (visible_receives_ != 0) {
    deliver_receive();
    return true;
  }
  if (ending_) {
    std::exchange(events_, nullptr)->closed(ending_->reason, ending_->fault);
    return true;
  }
  return false;
}

}  // namespace rdmarpc::sim

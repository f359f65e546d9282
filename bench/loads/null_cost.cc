// The server's own cost per NULL call: a real shard and connection on one thread, over a fabric
// that only copies calls into Receives and looks at the replies. That fabric's work counts too.
#include "bench/loads/load.h"
#include "programs/echo/echo.h"
#include "svc/shards/shard.h"
#include "xprt/rdma/connection.h"

namespace rdmarpc::bench {
namespace {

namespace fabric = xprt::fabric;

class Flood final : public fabric::Endpoint, private Poller {
 public:
  explicit Flood(uint32_t depth) : depth_(depth) {
    xdr::Encoder encoder(call_);
    rpc::encode_rdma_header(encoder, {.credits = depth});
    rpc::encode_call(encoder, {0, echo::program_number, echo::version, echo::null.number, {}, {}});
  }

  uint32_t replies() const { return replies_; }
  bool has_full_window() const { return credits_ >= depth_; }
  bool failed() const { return failed_; }

  Address peer_address() const override { return {}; }
  Address local_address() const override { return {}; }
  Bytes private_data() const override { return {}; }
  void reject(Bytes /*private_data*/) override { failed_ = true; }
  void open(Loop& loop, fabric::QueueSizes sizes) override {
    loop_ = &loop;
    limits_ = {.queues = sizes, .max_sge = 16, .max_inline = 64, .read_depth = 16};
  }
  const fabric::Limits& limits() const override { return limits_; }
  std::shared_ptr<MemoryDomain> domain() const override { return nullptr; }
  void attach(fabric::Events& events) override { events_ = &events; }
  void start(Bytes /*private_data*/) override { loop_->add(*this); }
  void detach() override {
    failed_ = true;
    unlink();
  }
  std::unique_ptr<fabric::RemoteRegion> expose(Bytes /*memory*/,
                                               fabric::RemoteRegion::Access /*access*/) override {
    throw Error("a server exposes nothing");
  }

  size_t post(std::span<const fabric::ReceiveRequest> requests) override {
    for (const fabric::ReceiveRequest& request : requests) {
      receives_[posted_++] = request;
    }
    return requests.size();
  }

  size_t post(std::span<const fabric::WorkRequest> requests) override {
    for (const fabric::WorkRequest& request : requests) {
      const std::byte* const reply = request.sges[0].data;
      failed_ |= word(reply) != replies_++ || word(reply + accept_stat_at) != 0;
      credits_ = word(reply + credits_at);
      if (request.signalled) {
        signalled_.push_back(request.id);
      }
    }
    return requests.size();
  }

 private:
  static constexpr size_t credits_at = 8;
  static constexpr size_t accept_stat_at = rpc::min_rdma_header_size + rpc::reply_header_size - 4;

  static uint32_t word(const std::byte* at) {
    uint32_t value = 0;
    std::memcpy(&value, at, sizeof value);
    return detail::big_endian(value);
  }

  void arm() override {}

  bool poll() override {
    if (!std::exchange(established_, true)) {
      events_->established();
    }
    for (const uint32_t id : signalled_) {
      events_->completed(id);
    }
    signalled_.clear();
    for (const uint32_t end = replies_ + std::min(credits_, depth_); calls_ != end; ++calls_) {
      const fabric::ReceiveRequest& receive = receives_[filled_++];
      const uint32_t xid = detail::big_endian(calls_);
      std::memcpy(receive.sge.data, call_.data(), call_.size());
      std::memcpy(receive.sge.data, &xid, sizeof xid);
      std::memcpy(receive.sge.data + rpc::min_rdma_header_size, &xid, sizeof xid);
      events_->received(receive.id, call_size);
    }
    return true;
  }

  static constexpr uint32_t call_size = rpc::min_rdma_header_size + rpc::call_head_size + 16;

  const uint32_t depth_;
  std::array<std::byte, call_size> call_{};
  Loop* loop_ = nullptr;
  fabric::Events* events_ = nullptr;
  fabric::Limits limits_;
  std::array<fabric::ReceiveRequest, 256> receives_{};
  uint8_t posted_ = 0;  // These two wrap round with the array.
  uint8_t filled_ = 0;
  std::vector<uint32_t> signalled_;
  uint32_t credits_ = 1;
  uint32_t calls_ = 0;
  uint32_t replies_ = 0;
  bool established_ = false;
  bool failed_ = false;
};

void step(svc::Shard& shard, const Flood& flood) {
  shard.loop().run_once();
  require(!flood.failed(), "a reply was wrong, or the connection closed");
}

// Callgrind is told to count this function alone.
[[gnu::noinline]] void steady_calls(svc::Shard& shard, const Flood& flood, uint32_t count) {
  for (const uint32_t before = flood.replies(); flood.replies() - before < count;) {
    step(shard, flood);
  }
}

void measure(const Operands& operands) {
  const auto depth = static_cast<uint32_t>(std::stoul(operands[0]));
  const auto count = static_cast<uint32_t>(std::stoul(operands[1]));
  require(depth != 0 && depth <= TransportOptions().credits, "the depth is beyond the credits");
  const auto shard = svc::Shard::make(svc::Engine::for_server(ServerOptions{}), 0);
  const auto programs = std::make_shared<svc::ProgramTable>();
  programs->add(echo::program());
  shard->set_programs(programs);

  auto endpoint = std::make_unique<Flood>(depth);
  const Flood& flood = *endpoint;
  shard->adopt(std::make_unique<xprt::rdma::RdmaConnection>(
      xprt::Placement{shard.get(), std::make_shared<ClientAccount>()},
      xprt::Connection::Role::server, transport_traits("rdma"), std::move(endpoint), false));
  while (!flood.has_full_window() || flood.replies() == 0) {
    step(*shard, flood);
  }

  const uint32_t before = flood.replies();
  const Clock::time_point start = Clock::now();
  steady_calls(*shard, flood, count);
  report(flood.replies() - before, 0, start);

  shard->close_all("done");
  while (!shard->is_inactive()) {
    shard->loop().run_once();
  }
  shard->finish();
}

}  // namespace
}  // namespace rdmarpc::bench

int main(int argc, char** argv) {
  constexpr std::array usage{"DEPTH", "CALLS"};
  return rdmarpc::bench::run(argc, argv, usage, rdmarpc::bench::measure);
}

// One end of a connection. endpoint.cc has its life cycle and events, work.cc its queues, and
// window.cc its windows.
//
// The device and the wire are Actors, so each step of a request happens when the scheduler says:
// going out, a Read's response, and each completion becoming visible. The two ends know each
// other until one is destroyed. An end that fails tells the other only later.
#pragma once

#include <boost/container/small_vector.hpp>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "tests/xprt/fabric/memory/memory_fabric.h"

namespace rdmarpc::sim {

class MemoryEndpoint final : public fabric::Endpoint, public Probe, private Poller {
 public:
  MemoryEndpoint(MemoryFabric& fabric, const Address& local, const Address& peer);
  ~MemoryEndpoint() override;

  Address peer_address() const override { return peer_address_; }
  Address local_address() const override { return local_address_; }
  Bytes private_data() const override { return peer_private_data_; }
  void reject(Bytes private_data) override;
  void open(Loop& loop, fabric::QueueSizes sizes) override;
  const fabric::Limits& limits() const override { return limits_; }
  std::shared_ptr<MemoryDomain> domain() const override;
  void attach(fabric::Events& events) override;
  void start(Bytes private_data) override;
  void detach() override;
  size_t post(std::span<const fabric::WorkRequest> requests) override;
  size_t post(std::span<const fabric::ReceiveRequest> requests) override;
  std::unique_ptr<fabric::RemoteRegion> expose(Bytes memory,
                                               fabric::RemoteRegion::Access access) override;
  std::unique_ptr<fabric::Window> make_window() override;
  fabric::RemoteAddress prepare_bind(fabric::Window& window, const Region& region, Bytes memory,
                                     fabric::RemoteRegion::Access access) override;

  void sever() override { fail("the link was severed", true); }
  void stall(bool stalled) override;
  void delay(bool delayed) override;
  bool is_delayed() const override { return delayed_; }
  void ignore_reads() override { ignores_reads_ = true; }
  size_t posted_receives() const override { return receives_.size() - landed_; }
  size_t slots_in_use() const override { return send_queue_.size(); }
  Probe* other_end() const override { return peer_; }

 private:
  class MemoryRemoteRegion;
  class MemoryWindow;
  /// What the owner has done, and how far the wire has got.
  enum class Stage { fresh, rejected, unusable, opened, attached, started, detached };
  enum class Wire { idle, requesting, requested, accepting, accepted, established, down };

  struct Work {
    fabric::WorkRequest request;  // Without its list.
    boost::container::small_vector<fabric::Sge, 2> sges;
    std::vector<std::byte> inline_copy;
    uint32_t size = 0;  // Of a Receive, what has landed.
    uint32_t checksum = 0;
    uint32_t closed_window = 0;  // Of a Receive, the key that its Send invalidated.
  };
  struct Exposure {
    Bytes memory;
    fabric::RemoteRegion::Access access;
    uint64_t offset;
  };
  /// A window is in use from prepare_bind() until its owner can know that it is closed.
  struct WindowUse {
    enum class Step { aimed, posted, open, closed } step;
    Exposure exposure;
    fabric::Sge held;
  };
  struct Ending {
    std::string reason;
    bool fault;
  };

  Scheduler& scheduler() const { return fabric_.scheduler(); }
  bool require(bool rule, const char* broken) const;
  bool on_own_loop() const;
  bool in_service() const { return stage_ == Stage::attached || stage_ == Stage::started; }

  bool is_behind() const { return delayed_ || !in_transit_.empty(); }

  bool advance_connection();
  bool catch_up();
  void send_request();
  void become_established();
  void fail(std::string reason, bool fault);
  void notify();
  bool poll() override;
  void arm() override {}
  bool deliver_one();

  size_t postable(size_t count);
  bool admit(const fabric::WorkRequest& request);
  bool lend(Work& work, bool sink, bool read);
  void check_untouched(const Work& work) const;
  Work take_back(std::deque<Work>& queue);
  bool link_holds();
  bool transmit();
  bool respond();
  void finish_in_order();
  bool admit_to_window(const fabric::WorkRequest& request);
  void open_window(uint32_t rkey);
  bool close_window(uint32_t rkey);
  void end_window_use(uint32_t rkey);
  bool land(const Work& send);
  /// Returns what is wrong with it, or null.
  const char* take_in(const Work& send);
  std::byte* reach(const Work& work, fabric::RemoteRegion::Access access);
  void offend(const char* how);
  bool reveal(size_t& visible, size_t done);
  void deliver_receive();
  bool deliver_completion();

  MemoryFabric& fabric_;
  Address local_address_;
  Address peer_address_;
  std::vector<std::byte> private_data_;
  std::vector<std::byte> peer_private_data_;
  Stage stage_ = Stage::fresh;
  Wire wire_ = Wire::idle;
  bool passive_ = false;
  Loop* loop_ = nullptr;
  fabric::Events* events_ = nullptr;
  fabric::Limits limits_;
  std::shared_ptr<Domain> domain_;
  MemoryEndpoint* peer_ = nullptr;

  bool stalled_ = false;
  bool delayed_ = false;
  std::deque<Work> in_transit_;  // The peer's Sends, with their own copies of the data.
  bool ignores_reads_ = false;
  bool post_failed_ = false;
  bool heard_ = false;
  bool established_due_ = false;
  bool told_established_ = false;
  std::optional<Ending> news_;    // On its way from the peer.
  std::optional<Ending> ending_;  // For closed().

  // Both queues hold a request until its owner has heard of its completion. Of the send queue,
  // so many have gone out, are finished, and can be polled.
  std::deque<Work> send_queue_;
  size_t issued_ = 0;
  size_t finished_ = 0;
  size_t visible_sends_ = 0;
  size_t reads_ = 0;
  size_t unsignalled_run_ = 0;
  std::deque<Work> receives_;
  size_t landed_ = 0;
  size_t visible_receives_ = 0;

  std::map<uint32_t, Exposure> exposures_;
  std::map<uint32_t, WindowUse> window_uses_;
  std::shared_ptr<MemoryEndpoint*> self_;  // Shared with each RemoteRegion and Window.

  Actor connector_;
  Actor transmitter_;
  Actor responses_;
  Actor send_completions_;
  Actor receive_completions_;
};

}  // namespace rdmarpc::sim

// A VerbsEndpoint is one connection on an RDMA device.
//
// The steps of the handshake take a device milliseconds, so they run on helper threads, while the
// owner may detach and destroy the endpoint at any time. They first check a shared Liveness, which
// the destructor marks once a running step is over.
#pragma once

#include "base/fd.h"
#include "xprt/fabric/fabric.h"
#include "xprt/fabric/verbs/cm_id.h"
#include "xprt/fabric/verbs/queue_pair.h"

namespace rdmarpc::xprt::fabric::verbs {

class VerbsEndpoint final : public Endpoint, private CompletionQueue::Member {
 public:
  /// Makes the active side.
  VerbsEndpoint(const Address& peer, const std::optional<Address>& source,
                TransportOptions options);
  /// Makes the passive side. It takes the request's id, unless it throws Error.
  VerbsEndpoint(CmEvent& request, TransportOptions options);
  ~VerbsEndpoint() override;

  Address peer_address() const override { return peer_; }
  Address local_address() const override { return local_; }
  std::pair<std::string, unsigned> device_port() const override;
  Bytes private_data() const override { return peer_data_; }

  void reject(Bytes private_data) override;
  void open(Loop& loop, QueueSizes sizes) override;
  void cancel_open() override { stop_resolving_.request_stop(); }
  const Limits& limits() const override { return limits_; }
  std::shared_ptr<MemoryDomain> domain() const override;

  void attach(Events& events) override;
  void start(Bytes private_data) override;
  void detach() override;

  size_t post(std::span<const WorkRequest> requests) override;
  size_t post(std::span<const ReceiveRequest> requests) override;
  std::unique_ptr<RemoteRegion> expose(Bytes memory, RemoteRegion::Access access) override;
  std::unique_ptr<Window> make_window() override;
  RemoteAddress prepare_bind(Window& window, const Region& region, Bytes memory,
                             RemoteRegion::Access access) override;

 private:
  struct Liveness {
    std::mutex mutex;
    /// The mutex guards this flag.
    bool destroyed = false;
    /// The endpoint is attached and has not closed. Only the loop uses this flag.
    bool reports_events = false;
  };

  struct Arrival {
    uint32_t id;
    uint32_t size;
  };

  /// A step returns 0 or an errno.
  using Step = int (VerbsEndpoint::*)();

  void resolve(const std::optional<Address>& source, TimePoint deadline);
  void take_port_from_tcp(TimePoint deadline);
  unsigned completion_vector() const;
  int move_to(ibv_qp_state state);
  int make_ready();
  rdma_conn_param parameters() const;
  int accept();
  int connect();
  int confirm();
  int await_fault();
  void run_step(Step step);

  void on_cm_event(CmEvent event);
  void take_answer(CmEvent& event);
  void establish();
  void send_empty_write();
  void complete(WorkId work, uint32_t size) override;
  void invalidated(uint32_t rkey) override;
  void end(std::string reason, bool fault) override;
  void close(std::string reason, bool fault, int cause = 0);
  int close_cause() const override { return cause_; }

  const bool active_;
  const TransportOptions options_;
  Address peer_;
  Address local_;
  std::optional<Address> source_;
  std::vector<std::byte> peer_data_;
  std::vector<std::byte> own_data_;
  Limits limits_;
  uint8_t responder_resources_ = UINT8_MAX;
  uint8_t initiator_depth_ = UINT8_MAX;
  /// The destructor must know whether a request has been sent, or the peer's has been answered.
  enum class Sent { nothing, request_or_accept, reject } sent_ = Sent::nothing;

  std::stop_source stop_resolving_;
  std::optional<CmId> id_;
  /// On siw, this socket keeps the id's port free in TCP from open() until connect().
  Fd tcp_port_;
  std::shared_ptr<Device> device_;
  std::optional<QueuePair> queue_pair_;

  Loop* loop_ = nullptr;
  Events* events_ = nullptr;
  std::shared_ptr<Liveness> liveness_ = std::make_shared<Liveness>();
  std::optional<Watch> watch_;
  MemberId member_id_ = 0;
  bool established_ = false;
  int cause_ = 0;
  Timer empty_write_timer_{[this] { send_empty_write(); }};
  Duration empty_write_delay_ = std::chrono::milliseconds(50);
  bool heard_ = false;
  /// Messages wait here if they overtake the event which establishes the connection.
  std::vector<Arrival> early_;
};

}  // namespace rdmarpc::xprt::fabric::verbs

// An IwarpEndpoint takes one socket through its states, and decides when its Sender and its
// Receiver run.
//
// An Event may detach the endpoint, after which another thread may destroy it at once. So Events
// are called only by report(), which is the last thing that any handler does.
#include "xprt/fabric/iwarp/endpoint.h"

#include "xprt/fabric/iwarp/linger.h"
#include "xprt/fabric/iwarp/receiver.h"
#include "xprt/fabric/iwarp/segment_size.h"
#include "xprt/net/socket.h"

namespace rdmarpc::xprt::fabric::iwarp {
namespace {

using namespace std::chrono_literals;

// One connection may move this much in one pass of the loop.
constexpr size_t send_budget = size_t{2} << 20;
constexpr size_t receive_budget = size_t{1} << 20;

constexpr Duration first_empty_write = 10ms;
constexpr Duration last_empty_write = 3s;

class IwarpEndpoint final : public Endpoint {
 public:
  IwarpEndpoint(const Address& peer, const std::optional<Address>& source,
                const TransportOptions& options, uint32_t first_stag)
      : peer_(peer), source_(source), options_(options), keys_(first_stag) {}

  void adopt(Fd socket, StartFrame request) {
    socket_ = std::move(socket);
    local_ = local_address_of(socket_.get());
    peer_frame_ = std::move(request);
    responder_ = true;
  }

  ~IwarpEndpoint() override {
    reject({});
    if (socket_) {
      if (state_ == State::streaming && !abandoned_) {
        linger(socket_.get(), peer_.is_loopback());
      }
      discard_input(socket_.get());
    }
  }

  Address peer_address() const override { return peer_; }
  Address local_address() const override { return local_; }
  Bytes private_data() const override { return peer_frame_.private_data; }
  const Limits& limits() const override { return limits_; }
  std::shared_ptr<MemoryDomain> domain() const override { return nullptr; }

  int close_cause() const override { return cause_; }

  void abandon_output() override { abandoned_ = true; }

  bool trim() override {
    sender_.shrink();
    receiver_.shrink();
    return !sender_.has_output() && !receiver_.has_input();
  }

  void reject(Bytes private_data) override {
    if (responder_ && state_ == State::idle) {
      make_rejection(peer_frame_, private_data).send(socket_.get());
      discard_input(socket_.get());
      socket_.reset();
      state_ = State::closed;
    }
  }

  void open(Loop& loop, QueueSizes sizes) override {
    loop_ = &loop;
    limits_ = {.queues = sizes,
               .max_sge = max_sge,
               .max_read_sge = 1,
               .max_inline = max_inline,
               .read_depth = responder_ ? peer_frame_.read_depth() : max_read_depth,
               .can_invalidate = true,
               .peer_can_invalidate = true};
    if (!responder_) {
      socket_ = connect_socket(peer_, source_, options_, wants_crc() ? crc_segment : 0);
      local_ = local_address_of(socket_.get());
    }
  }

  void attach(Events& events) override {
    watch_.emplace(
        *loop_, socket_.get(), [this](uint32_t ready) { return on_ready(ready); },
        Watch::Kind::stream);
    events_ = &events;
  }

  void start(Bytes private_data) override {
    if (state_ != State::idle) {
      return;
    }
    if (private_data.size() > StartFrame::max_private_data) {
      close("the private data is too long for MPA; send at most 508 bytes", true);
    } else if (responder_) {
      accept(make_reply(peer_frame_, options_.crc.value_or(false), private_data));
    } else {
      dialling_ = std::make_unique<Dialling>(
          make_request(options_.mpa_revision, wants_crc(), private_data));
      state_ = State::connecting;
      watch_->want(EPOLLOUT);
    }
    flush_.schedule(*loop_);
  }

  void detach() override {
    if (may_send()) {
      size_t budget = send_budget;
      sender_.flush(socket_.get(), budget);
    }
    stop_watching();
    flush_.cancel();
    events_ = nullptr;
    if (detached_ != nullptr) {
      *std::exchange(detached_, nullptr) = true;
    }
  }

  size_t post(std::span<const WorkRequest> requests) override {
    if (events_ == nullptr || !established_) {
      return 0;
    }
    size_t count = 0;
    while (count < requests.size() && sender_.posted() < limits_.queues.send &&
           sender_.post(requests[count])) {
      ++count;
    }
    if (count < requests.size()) {
      close("a work request was beyond the limits of the send queue", true);
    }
    flush_.schedule(*loop_);
    return count;
  }

  size_t post(std::span<const ReceiveRequest> requests) override {
    const size_t count = std::min(requests.size(), limits_.queues.receive - receiver_.posted());
    for (const ReceiveRequest& request : requests.first(count)) {
      receiver_.post(request);
    }
    if (count < requests.size() && events_ != nullptr) {
      close("the receive queue overflowed", true);
      flush_.schedule(*loop_);
    }
    return count;
  }

  std::unique_ptr<RemoteRegion> expose(Bytes memory, RemoteRegion::Access access) override {
    return keys_.expose(memory, access);
  }

 private:
  enum class State { idle, connecting, awaiting_reply, streaming, closed };

  struct Dialling {
    explicit Dialling(StartFrame frame) : request(std::move(frame)) {}
    StartFrame request;
    StartFrameReader reply{StartFrame::Kind::reply};
  };

  bool wants_crc() const { return options_.crc.value_or(!peer_.is_loopback()); }

  bool on_ready(uint32_t ready) {
    bool worked = true;
    if (state_ == State::streaming) {
      worked = (ready & ~EPOLLOUT) != 0 && receive();
      if ((ready & EPOLLOUT) != 0) {
        blocked_ = false;
        budget_ = send_budget;
        worked = true;
      }
    } else if (state_ == State::awaiting_reply) {
      worked = read_reply();
    } else if (state_ == State::connecting) {
      send_request();
    } else if ((ready & (EPOLLERR | EPOLLHUP)) != 0) {
      socket_failed(socket_error(socket_.get()));
    } else {
      // Nothing is watched until start().
      watch_->want(0);
    }
    if (worked) {
      if (may_send() && sender_.has_output()) {
        flush_.schedule(*loop_);
      }
      report();
    }
    return worked;
  }

  void accept(const StartFrame& reply) {
    if (const int error = reply.send(socket_.get())) {
      socket_failed(error);
    } else {
      begin_streaming(reply.crc, reply.wants_send_rtr());
    }
  }

  void send_request() {
    int error = socket_error(socket_.get());
    if (error == 0) {
      error = dialling_->request.send(socket_.get());
    }
    if (error != 0) {
      socket_failed(error);
      return;
    }
    state_ = State::awaiting_reply;
    watch_->want(EPOLLIN);
  }

  bool read_reply() {
    const StartFrameReader::Result result = dialling_->reply.read(socket_.get());
    if (result == StartFrameReader::Result::incomplete) {
      return false;
    }
    const std::unique_ptr<Dialling> dialled = std::move(dialling_);
    peer_frame_ = std::move(dialled->reply.frame());
    if (result == StartFrameReader::Result::failed) {
      close(dialled->reply.error(), true);
    } else if (peer_frame_.reject) {
      close(rejected_text, true, ECONNREFUSED);
    } else if (const char* const problem = peer_frame_.incompatibility()) {
      close(problem, true);
    } else if (peer_frame_.revision > dialled->request.revision) {
      close("the server answered in MPA revision 2; use that revision", true);
    } else {
      begin_streaming(dialled->request.crc || peer_frame_.crc, false);
      if (peer_frame_.exceeds_our_ird()) {
        established_ = false;
        terminate(Terminate(Fault::insufficient_ird));
      } else if (peer_frame_.enhanced && peer_frame_.enhanced->peer_to_peer) {
        // Our request offered no ready-to-receive message (RFC 6581 section 9.2).
        established_ = false;
        terminate(Terminate(Fault::no_matching_rtr));
      } else {
        empty_write_timer_.start(*loop_, empty_write_delay_);
      }
    }
    return true;
  }

  void begin_streaming(bool crc, bool send_rtr) {
    limits_.read_depth = peer_frame_.read_depth();
    const SegmentSize segment = crc ? segment_size_of(socket_.get()) : SegmentSize{};
    sender_.configure({crc, limits_.read_depth, segment.mss, segment.stays_aligned});
    receiver_.configure(crc, send_rtr);
    state_ = State::streaming;
    established_ = true;
    watch_->want(EPOLLIN);
  }

  // Linux's siw overlooks an FPDU that follows its MPA Reply too closely, until more data arrives.
  // The empty Write also lets a responder send first.
  void send_empty_write() {
    if (!receiver_.heard()) {
      sender_.send_empty_write();
      flush_.schedule(*loop_);
      empty_write_delay_ *= 4;
      if (empty_write_delay_ <= last_empty_write) {
        empty_write_timer_.start(*loop_, empty_write_delay_);
      }
    }
  }

  bool receive() {
    size_t total = 0;
    Receiver::Result result{};
    do {
      result = receiver_.read(socket_.get(), loop_->scratch());
      total += std::max<ssize_t>(result.size, 0);
    } while (result.full && total < receive_budget && !receiver_.stopped());

    if (receiver_.violation()) {
      terminate(*receiver_.violation());
    } else if (receiver_.peer_terminated()) {
      close("the peer terminated the connection over " + *receiver_.peer_terminated(), true);
    } else if (result.size == 0 || (result.size < 0 && errno != EAGAIN)) {
      socket_failed(result.size == 0 ? send_error_ : errno);
    } else if (total == 0) {
      return false;
    } else {
      progressed_ = true;
      watch_for_stall();
    }
    return true;
  }

  // RFC 5044 section 7.1.2: a responder sends no FPDU until it has received one.
  bool may_send() const {
    return state_ == State::streaming && send_error_ == 0 && (!responder_ || receiver_.heard());
  }

  void send() {
    if (!may_send() || blocked_) {
      return;
    }
    if (budget_time_ != loop_->now()) {
      budget_time_ = loop_->now();
      budget_ = send_budget;
    }
    const size_t before = budget_;
    const Sender::Result result = sender_.flush(socket_.get(), budget_);
    progressed_ = progressed_ || budget_ != before;
    if (result == Sender::Result::source_gone) {
      terminate(Terminate(Fault::source_stag));
      return;
    }
    if (result == Sender::Result::failed) {
      // What the peer sent before it left is still to be read, and may say why.
      send_error_ = errno;
      shutdown(socket_.get(), SHUT_RD);
    }
    blocked_ = result == Sender::Result::more;
    watch_->want(blocked_ ? EPOLLIN | EPOLLOUT : EPOLLIN);
    watch_for_stall();
  }

  bool waiting_for_peer() const { return blocked_ || receiver_.in_mid_message(); }

  void watch_for_stall() {
    if (!stall_timer_.running() && waiting_for_peer()) {
      progressed_ = false;
      stall_timer_.start(*loop_, options_.stall_timeout);
    }
  }

  void check_stall() {
    if (progressed_ || !waiting_for_peer()) {
      watch_for_stall();
      return;
    }
    close(blocked_ ? "the peer stopped reading" : "the peer stalled in the middle of a message",
          true);
    report();
  }

  void terminate(const Terminate& message) {
    sender_.terminate(socket_.get(), message);
    close("terminated the connection over " + describe(message.fault()), true);
  }

  void socket_failed(int error) {
    const bool hung_up = error == 0 || error == ECONNRESET || error == EPIPE;
    if (hung_up && (responder_ || established_)) {
      close("the peer closed the connection", false);
    } else if (hung_up) {
      close("the server hung up; check that it serves RDMA on this port and allows this address",
            true, ECONNRESET);
    } else {
      close(connect_error_text(error), true, error);
    }
  }

  void close(std::string reason, bool fault, int cause = 0) {
    if (state_ != State::closed) {
      state_ = State::closed;
      reason_ = std::move(reason);
      fault_ = fault;
      cause_ = cause;
      stop_watching();
    }
  }

  void stop_watching() {
    watch_.reset();
    empty_write_timer_.cancel();
    stall_timer_.cancel();
  }

  void report() {
    bool detached = false;
    detached_ = &detached;
    while (report_one()) {
      if (detached) {
        return;
      }
    }
    detached_ = nullptr;
  }

  bool report_one() {
    if (events_ == nullptr) {
      return false;
    }
    if (established_ && !announced_) {
      announced_ = true;
      events_->established();
    } else if (const auto id = sender_.take_completion()) {
      events_->completed(*id);
    } else if (const auto message = receiver_.take_received()) {
      events_->received(message->id, message->size);
    } else if (state_ == State::closed) {
      std::exchange(events_, nullptr)->closed(std::move(reason_), fault_);
    } else {
      return false;
    }
    return true;
  }

  Address peer_;
  Address local_;
  std::optional<Address> source_;
  TransportOptions options_;
  Limits limits_;
  Fd socket_;
  bool responder_ = false;
  bool abandoned_ = false;
  StartFrame peer_frame_;
  std::unique_ptr<Dialling> dialling_;

  State state_ = State::idle;
  bool established_ = false;
  bool announced_ = false;
  bool fault_ = false;
  std::string reason_;
  int cause_ = 0;

  Keys keys_;
  Sender sender_{keys_};
  Receiver receiver_{keys_, sender_};
  // Sending is blocked, and resumes on EPOLLOUT.
  bool blocked_ = false;
  bool progressed_ = false;
  int send_error_ = 0;
  size_t budget_ = send_budget;
  TimePoint budget_time_;
  Duration empty_write_delay_ = first_empty_write;

  Loop* loop_ = nullptr;
  Events* events_ = nullptr;
  // While report() runs, detach() sets a flag on its stack through this pointer.
  bool* detached_ = nullptr;
  std::optional<Watch> watch_;
  Timer empty_write_timer_{[this] { send_empty_write(); }};
  Timer stall_timer_{[this] { check_stall(); }};
  Deferred flush_{[this] {
    send();
    report();
  }};
};

}  // namespace

std::unique_ptr<Endpoint> make_initiator(const Address& peer, const std::optional<Address>& source,
                                         const TransportOptions& options, uint32_t first_stag) {
  return std::make_unique<IwarpEndpoint>(peer, source, options, first_stag);
}

std::unique_ptr<Endpoint> make_responder(Fd socket, const Address& peer, StartFrame request,
                                         const TransportOptions& options, uint32_t first_stag) {
  auto endpoint = std::make_unique<IwarpEndpoint>(peer, std::nullopt, options, first_stag);
  endpoint->adopt(std::move(socket), std::move(request));
  return endpoint;
}

}  // namespace rdmarpc::xprt::fabric::iwarp

// What a handler works with: one call, and the connection that it came on.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <typeindex>
#include <utility>

#include "rdmarpc/address.h"
#include "rdmarpc/auth.h"
#include "rdmarpc/buffer.h"
#include "rdmarpc/caller.h"
#include "rdmarpc/detail/result_type.h"
#include "rdmarpc/rpc.h"
#include "rdmarpc/transport_traits.h"

namespace rdmarpc {

class Program;

namespace svc {
struct CallState;
struct PeerState;
struct SessionIdentity;
}  // namespace svc

namespace detail {

template <class T>
std::shared_ptr<void> make_value() {
  return std::make_shared<T>();
}

}  // namespace detail

/// A handle on a client's Session, which spans its connections. Copies may outlive the session and
/// the server, and be used on any thread.
class PeerSession {
 public:
  /// The id is unique within the server.
  uint64_t id() const;
  /// The client chose this name, and nothing has checked it.
  const std::string& host_name() const;

  /// The session's one T, default-constructed on first use. The session releases it after
  /// SessionEvent::down. This takes a lock.
  template <class T>
  std::shared_ptr<T> state() const {
    return std::static_pointer_cast<T>(find_state(typeid(T), detail::make_value<T>));
  }

 private:
  friend svc::SessionIdentity;

  explicit PeerSession(std::shared_ptr<svc::SessionIdentity> identity)
      : identity_(std::move(identity)) {}

  std::shared_ptr<void> find_state(std::type_index type, std::shared_ptr<void> (*make)()) const;

  std::shared_ptr<svc::SessionIdentity> identity_;
};

/// A handle on the other end of a connection. Copies may outlive the connection and the server, and
/// be used on any thread. Its base class Caller is the interface for sending calls; for who sent an
/// incoming call, see Call::principal(). Calls made through it are callbacks (RFC 8167): make them
/// only once the client's program has said that it is ready. On RDMA they must fit the inline
/// thresholds.
class Peer final : public Caller {
 public:
  /// The id is unique within the process.
  uint64_t id() const;
  const Address& address() const;
  const Address& local_address() const;
  /// "rdma", "rdma+tcp", "tcp", or one from add_transport().
  std::string_view scheme() const;
  const TransportTraits& traits() const;
  /// Whether the client is root on this machine, or has connected from a port that needs privilege.
  /// Only such a client vouches for the ids in AUTH_SYS. The answer is always false on rdma://,
  /// where ports prove nothing.
  bool is_privileged() const;
  /// Who owns the client's socket, if that is on this machine and on tcp:// or rdma+tcp://.
  std::optional<uint32_t> local_uid() const;

  /// Closes the connection soon. `reason` goes to the log.
  void close(std::string reason) const;

  /// The connection's one T, default-constructed on first use. The connection releases it when it
  /// closes. This takes a lock.
  template <class T>
  std::shared_ptr<T> state() const {
    return std::static_pointer_cast<T>(find_state(typeid(T), detail::make_value<T>));
  }

  /// Absent unless the client is a Session. This takes a lock.
  std::optional<PeerSession> session() const;

 private:
  friend svc::PeerState;

  explicit Peer(std::shared_ptr<svc::PeerState> state) : state_(std::move(state)) {}

  std::shared_ptr<void> find_state(std::type_index type, std::shared_ptr<void> (*make)()) const;
  detail::CallPointer run(const detail::CallSpec& spec, const CallOptions& options) const override;
  void start(const detail::CallSpec& spec, const CallOptions& options,
             Completion done) const override;

  std::shared_ptr<svc::PeerState> state_;
};

/// The chunks that came with a call on RDMA. All are empty on TCP.
struct OfferedChunks {
  /// The parts of Call::message() that Read chunks filled, other than one at position zero.
  std::span<const Bytes> read;
  /// The size of each Write chunk, and of the Reply chunk.
  std::span<const size_t> write;
  size_t reply = 0;
};

RDMARPC_BEGIN_COROUTINES

/// One call, to be answered exactly once: now or later, on any thread, even after its connection
/// or server is gone. Answering empties the Call and ends every view of its memory, decoded
/// arguments included. A Call that is destroyed unanswered replies SYSTEM_ERR.
class Call {
 public:
  Call() = default;
  /// Not part of the API.
  explicit Call(svc::CallState* state) : state_(state) {}
  Call(Call&& other) noexcept : state_(std::exchange(other.state_, nullptr)) {}
  Call& operator=(Call&& other) noexcept {
    Call old(std::move(*this));
    state_ = std::exchange(other.state_, nullptr);
    return *this;
  }
  ~Call() {
    if (state_ != nullptr) {
      fail(AcceptStat::system_err);
    }
  }

  /// True until the call is answered or moved from. The functions below need that.
  explicit operator bool() const { return state_ != nullptr; }

  const CallHeader& header() const;
  const Principal& principal() const;
  /// Null unless the credential is AUTH_SYS. The ids of any other flavour are in principal().ids.
  const AuthSys* auth_sys() const;
  const Peer& peer() const;
  /// The thread that carries the call's connection.
  const Executor& executor() const;
  /// The token is stopped, on the executor's thread, when the connection closes and no reply can
  /// arrive any more.
  std::stop_token stop_token() const;

  /// False if the arguments are malformed or disagree with the chunks: answer GARBAGE_ARGS.
  template <class T>
  [[nodiscard]] bool decode(T& value) const {
    xdr::Decoder decoder(arguments(), chunks().read);
    return decoder(value) && decoder.complete();
  }

  /// Memory that the transport can send from. Fill it and put it in a Bulk result, and it is never
  /// copied. Nor is a Bulk that views the call's own Read chunks. Any other Bulk is copied once,
  /// while replying. The memory holds old bytes, so send only what you wrote.
  ///
  /// If `size` is over reply_room() the span is empty, and whatever results follow are replaced
  /// by the error for a reply that does not fit.
  std::span<std::byte> buffer(size_t size);
  /// Keeps the application's `buffer` alive until the reply has been sent, and then drops the
  /// reference to the buffer's owner on the executor's thread. A Bulk that views it is sent from
  /// there, or on rdma:// copied once.
  xdr::Bulk attach(Buffer buffer);
  /// Whether fill_from_file() is likely to succeed, which it does only for large ranges on tcp://.
  bool can_send_from_file(uint64_t offset, size_t size) const;
  /// Arranges to send a range of a regular file in place of `buffer`, without a copy. `buffer` must
  /// be a whole buffer(), go into the results as one Bulk, and not be read. The bytes are those
  /// that the file holds when they are sent. This function may block, and returns false if the
  /// caller must read the range itself.
  bool fill_from_file(std::span<std::byte> buffer, int file, uint64_t offset);
  /// A buffer() of zeros. It costs nothing if the memory was last used for zeros() too.
  xdr::Bulk zeros(size_t size);
  /// What is left for buffers and results together.
  size_t reply_room() const;

  /// Results that do not fit become ERR_CHUNK if the client offered too little room, and
  /// SYSTEM_ERR if they exceed the procedure's bound or the payload limit.
  ///
  /// For a typed procedure, values of other types are converted to its results, member by member.
  /// If that would change their meaning, the call gets SYSTEM_ERR and the log says why.
  template <class... T>
  void reply(const T&... results) {
    const detail::ResultType* const type = result_type();
    const bool as_they_are =
        type == nullptr || (sizeof...(T) == 1 && ((type->type == &detail::xdr_type_of<T>) && ...));
    if (as_they_are || !reply_converted(detail::values_of(results...))) {
      xdr::Encoder encoder = start_reply();
      encoder(results...);
      as_they_are ? send_reply(encoder) : finish_reply(encoder);
    }
  }

  /// reply() in two steps, for results that are produced while encoding. Call buffer() and zeros()
  /// before start_reply(), since the encoder gets all the reply space that is left. Nothing is
  /// converted. For a typed procedure the results are copied and read back, and the call gets
  /// SYSTEM_ERR unless they are of its type.
  xdr::Encoder start_reply();
  void finish_reply(xdr::Encoder& encoder);

  /// Ends a one-way call. On a stream such as TCP nothing is sent, and the connection lives on. On
  /// RDMA and in a Session only an answer ends a call, so SYSTEM_ERR is sent, for the caller to
  /// discard. If the server would have kept a reply for this call, a retransmission does not run
  /// again, and is ended as this call was.
  void end_without_reply();

  /// `low` and `high` are for PROG_MISMATCH.
  void fail(AcceptStat status, uint32_t low = 0, uint32_t high = 0);
  void deny(AuthStat status);

  /// Names the part of its storage domain that the call uses, such as an export, by any number but
  /// 0. A client's calls to one part cannot take all of that client's workers, so its calls to
  /// other parts still run.
  void set_storage_part(uint64_t part);

  /// What resume_on_worker() returns.
  class [[nodiscard]] WorkerAwaiter {
   public:
    WorkerAwaiter(Call& call, uint64_t domain, IfAbandoned if_abandoned)
        : call_(call), domain_(domain), if_abandoned_(if_abandoned) {}

    bool await_ready() const;
    void await_suspend(std::coroutine_handle<> coroutine);
    void await_resume() const;

   private:
    Call& call_;
    uint64_t domain_;
    IfAbandoned if_abandoned_;
    bool has_suspended_ = false;
  };

  // A call takes one of these waits at a time, and must not be answered or moved during it. They
  // throw Cancelled if the server is stopping. `domain` names the storage that the call blocks on,
  // as in RawProcedure::storage_domain. The calls of one domain never take every worker.

  /// The coroutine resumes on a worker thread, where it may block and may answer. If it is already
  /// on a worker, it stays there. IfAbandoned::cancel is for a call that has changed nothing yet:
  /// the wait then throws Cancelled if the caller goes away, and may throw StorageStuck.
  WorkerAwaiter resume_on_worker(uint64_t domain = 0,
                                 IfAbandoned if_abandoned = IfAbandoned::go_on) {
    return {*this, domain, if_abandoned};
  }
  /// Waits without a thread, for a lock say. `register_waker` is called at once with a Waker, which
  /// it may store or call. The coroutine then resumes on a worker, ahead of its client's calls that
  /// have not begun.
  Task<> wait(Callback<void(Waker)> register_waker, IfAbandoned if_abandoned, uint64_t domain = 0);
  /// The coroutine resumes on the executor's thread.
  Task<> resume_on_shard();
  /// Runs `work` on a worker, and resumes on the executor's thread with what `work` returns or
  /// throws.
  template <class Work>
  Task<std::invoke_result_t<Work&>> offload(Work work, uint64_t domain = 0) {
    std::packaged_task<std::invoke_result_t<Work&>()> task(std::move(work));
    co_await resume_on_worker(domain);
    task();
    co_await resume_on_shard();
    co_return task.get_future().get();
  }

  bool on_worker() const;
  /// Gives the call up, to have its handler run again from the start on a worker thread, unless the
  /// caller goes away first. Spans from buffer() become invalid, and their room is free again.
  void move_to_worker(uint64_t domain = 0);

  // For bridges and gateways, which handle messages without knowing their types.

  /// The whole RPC call message, and the part of it after the header.
  Bytes message() const;
  Bytes arguments() const;
  OfferedChunks chunks() const;
  /// Sends a whole RPC reply message as it is, header included. Pieces outside buffer() are copied.
  void reply_encoded(std::span<const xdr::Piece> pieces);
  /// The largest buffer() that can be had for a whole reply message.
  size_t message_room() const;
  /// Whether the reply is kept for a retransmission, and so is wanted even if the client has gone.
  bool is_reply_kept() const;
  /// The handler of Server::set_catch_all() uses this to decline a call. It answers PROG_MISMATCH
  /// if the server has another version of the program, and otherwise PROG_UNAVAIL.
  void fail_unserved();
  /// Answers ERR_CHUNK, or SYSTEM_ERR on a transport that has no such thing.
  void fail_chunks();
  /// Sends nothing and closes the connection, so that the client retransmits.
  void close_connection(std::string reason);

 private:
  friend Program;
  friend svc::CallState;

  /// Null unless the procedure is typed.
  const detail::ResultType* result_type() const;
  void set_result_type(const detail::ResultType& type);
  /// Returns false, and leaves the call open, if the values' types can be checked only by encoding
  /// them, as finish_reply() does.
  bool reply_converted(std::span<const detail::XdrValue> values);
  /// finish_reply() without its check.
  void send_reply(xdr::Encoder& encoder);

  svc::CallState* state_ = nullptr;
};

/// A Call that can be answered only with its procedure's results.
template <class Results>
class Responder {
 public:
  Responder() = default;
  explicit Responder(Call call) : call_(std::move(call)) {}

  /// True until the call is answered or moved from.
  explicit operator bool() const { return static_cast<bool>(call_); }
  void reply(const Results& results) { call_.reply(results); }
  /// A number of another type is converted as by Call::reply(), and not narrowed.
  template <detail::OtherNumber<Results> Number>
  void reply(const Number& number) {
    call_.reply(number);
  }
  /// The call gives buffers, tells who the caller is, and can be ended in other ways.
  Call& call() { return call_; }

 private:
  Call call_;
};

RDMARPC_END_COROUTINES

}  // namespace rdmarpc

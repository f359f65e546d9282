#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "rdmarpc/call.h"
#include "rdmarpc/rpc.h"

namespace rdmarpc {

namespace svc {
class ProgramTable;
}

/// What a call works on, in words for an operator. Any of it may be empty.
struct CallDescription {
  /// The storage domain, as the subject of a sentence: "the storage of /home".
  std::string storage{};
  std::string export_path{};
  std::string file{};
};

/// A procedure as the dispatcher sees it.
struct RawProcedure {
  /// Runs on many threads at once. If it throws, its call gets SYSTEM_ERR.
  std::function<void(Call)> handler;
  std::string name{};
  /// The largest results, Bulk data included.
  size_t max_results = xdr::unbounded;
  /// As Procedure::idempotent.
  bool idempotent = false;
  /// Run on a worker thread. Otherwise the handler runs on a shard and must not block.
  bool blocking = false;
  /// Run the handler even if authentication fails, as a gateway must for flavours that it only
  /// forwards. Call::principal() is then unverified.
  bool any_credential = false;
  /// This matters only if `idempotent` is set. The server then still keeps the replies to calls
  /// from an rdmarpc::Session (see session.h; it is not a session of NFS 4.1), so that each runs at
  /// most once. Calls from other clients still skip the reply cache.
  bool once_in_sessions = false;
  /// With `blocking`: such calls of one connection run one after another, as they arrive.
  bool in_order = false;
  /// Set this if clients may resend a call on a new TCP connection while the first connection is
  /// still open, as NFS clients do. The reply cache then treats the second call as a
  /// retransmission, and not as a new call.
  bool retransmits_on_open_connection = false;
  /// Gives a lower `max_results` for one call, so that it takes only the memory that it needs. The
  /// arguments may be cut short or malformed. It runs on a shard. The server may skip it, as it
  /// does when the largest reply that the client can take fits the connection's own buffer.
  std::function<size_t(Bytes arguments)> bound_results{};
  /// Set this if callers always wait for the reply. The server may then drop a queued call whose
  /// client has closed its connection cleanly. Otherwise it runs such a call, which may be a
  /// one-way call. Typed procedures that have results set this.
  bool caller_expects_reply = false;

  // The next two functions run on a shard, and their `arguments` may be cut short or malformed.

  /// Names the storage that a call waits for, such as a disk or another server, by any number but
  /// 0. Memory and workers are shared out by domain, so that a domain that hangs stops no other. A
  /// domain counts as stuck once it leaves a call unanswered for ServerOptions::stuck_timeout.
  std::function<uint64_t(const CallHeader& header, Bytes arguments)> storage_domain{};
  /// Describes a call for `rdmarpcctl calls` and the log.
  std::function<CallDescription(const CallHeader& header, Bytes arguments)> describe{};

  /// With `storage_domain`: a call may also wait for an event, for any length of time. While the
  /// call waits, the memory that was reserved for its reply is released, and the wait does not
  /// count towards stuck_timeout.
  bool may_long_poll = false;
};

enum class Runs { on_shard, on_worker };

enum class SessionEvent { up, down };

RDMARPC_BEGIN_COROUTINES

/// One version of an RPC program. Procedure 0 answers by itself unless it is replaced.
class Program {
 public:
  Program(std::string name, uint32_t number, uint32_t version);

  /// Adds a typed handler, in one of these forms:
  ///
  ///   R handler(const A&)
  ///   R handler(Call&, const A&)     may also answer the Call itself, and then R is ignored
  ///   void handler(Responder<R>, A)  answers now or later
  ///   void handler(Call, A)          the same, with Call::reply(R)
  ///
  /// The first two may be coroutines that return Task<R>. The Call, the arguments and the handler
  /// then last until it ends. If it throws Cancelled, the connection is closed without a reply.
  ///
  /// If the handler returns a numeric type other than R, the value is converted as by
  /// Call::reply(). If a numeric argument does not fit the handler's parameter, the call gets
  /// GARBAGE_ARGS. Throws InvalidArgument if the procedure belongs to another program or version.
  template <class A, class R, class Handler>
  Program& add(const Procedure<A, R>& procedure, Handler handler, Runs runs = Runs::on_shard) {
    check_owner(procedure.program, procedure.version);
    auto typed = [handler = std::make_shared<const Handler>(std::move(handler))](Call call) {
      A arguments{};
      call.set_result_type(detail::result_type<R>);
      if (!call.decode(arguments)) {
        call.fail(AcceptStat::garbage_args);
      } else if constexpr (detail::TakesOtherNumber<Handler, A>) {
        detail::LastParameter<Handler> converted{};
        detail::assign_number(converted, arguments) ? invoke<R>(handler, call, converted)
                                                    : call.fail(AcceptStat::garbage_args);
      } else {
        invoke<R>(handler, call, arguments);
      }
    };
    const xdr::Extent bound = procedure.max_results;
    return add(procedure.number, {.handler = std::move(typed),
                                  .name = std::string(procedure.name),
                                  .max_results = detail::saturating_sum(bound.stream, bound.bulk),
                                  .idempotent = procedure.idempotent,
                                  .blocking = runs == Runs::on_worker,
                                  .caller_expects_reply = !std::is_same_v<R, xdr::Void>});
  }

  /// For a procedure that has been added: `bound(const A&)` gives the most bytes that the results
  /// of one call can take, Bulk data included. Throws InvalidArgument.
  template <class A, class R, class Bound>
  Program& bound_results(const Procedure<A, R>& procedure, Bound bound) {
    check_owner(procedure.program, procedure.version);
    added(procedure.number).bound_results = [bound = std::move(bound)](Bytes bytes) -> size_t {
      A arguments{};
      return xdr::Decoder(bytes)(arguments) ? bound(arguments) : xdr::unbounded;
    };
    return *this;
  }

  Program& add(uint32_t number, RawProcedure procedure);
  /// Handles every procedure that was not added, 0 included, in place of PROC_UNAVAIL.
  Program& otherwise(RawProcedure procedure);

  /// Clients of this program probe the program number `other` with NULL calls, to see what the
  /// server has. A probe of a program or version that is not served is then not counted as an
  /// error.
  Program& expect_probes_of(uint32_t other) {
    probed_.push_back(other);
    return *this;
  }

  /// `handler` is told when a client's Session begins, before its first call, and when it ends,
  /// after its last. It runs on a shard or in Server::stop(), and must not block.
  Program& on_session(std::function<void(const PeerSession&, SessionEvent)> handler);

  const std::string& name() const { return name_; }
  uint32_t number() const { return number_; }
  uint32_t version() const { return version_; }

 private:
  friend svc::ProgramTable;

  template <class R, class Handler, class A>
  static void invoke(const std::shared_ptr<const Handler>& handler, Call& call, A& arguments) {
    if constexpr (std::is_invocable_v<const Handler&, const A&> ||
                  std::is_invocable_v<const Handler&, Call&, const A&>) {
      if constexpr (detail::is_task<decltype(run(*handler, call, arguments))>) {
        await_answer<R>(handler, std::move(call), std::move(arguments));
      } else {
        answer<R>(call, [&]() -> decltype(auto) { return run(*handler, call, arguments); });
      }
    } else {
      using Taken =
          std::conditional_t<std::is_invocable_v<const Handler&, Call, A>, Call, Responder<R>>;
      static_assert(!detail::is_task<std::invoke_result_t<const Handler&, Taken, A>>,
                    "a coroutine handler takes Call& and returns Task<Results>");
      (*handler)(Taken(std::move(call)), std::move(arguments));
    }
  }

  template <class Handler, class A>
  static decltype(auto) run(const Handler& handler, Call& call, A& arguments) {
    if constexpr (std::is_invocable_v<const Handler&, const A&>) {
      return handler(arguments);
    } else {
      return handler(call, arguments);
    }
  }

  template <class R, class Handler, class A>
  static detail::Detached await_answer(std::shared_ptr<const Handler> handler, Call call,
                                       A arguments) {
    try {
      auto results = co_await run(*handler, call, arguments);
      answer<R>(call, [&]() -> const auto& { return results; });
    } catch (const Cancelled& cancelled) {
      if (call) {
        call.close_connection(cancelled.what());
      }
    }
  }

  /// Replies with what `produce` returns, unless it has answered the call itself.
  template <class R, class Run>
  static void answer(Call& call, const Run& produce) {
    using Returned = std::remove_cvref_t<decltype(produce())>;
    if constexpr (detail::OtherNumber<Returned, R>) {
      const std::conditional_t<detail::is_optional<R>, std::optional<detail::Contained<Returned>>,
                               Returned>
          results = produce();
      if (call) {
        call.reply_converted(detail::values_of(results));
      }
    } else {
      // The reply is sent in the same expression that calls produce(). The conversion to R may give
      // a view of produce()'s temporary result, which lasts only until that expression ends.
      [&](const R& results) {
        if (call) {
          call.reply(results);
        }
      }(produce());
    }
  }

  void check_owner(uint32_t program, uint32_t version) const;
  RawProcedure& added(uint32_t number);

  std::string name_;
  uint32_t number_;
  uint32_t version_;
  std::map<uint32_t, RawProcedure> procedures_;
  std::optional<RawProcedure> otherwise_;
  std::vector<uint32_t> probed_;
  std::function<void(const PeerSession&, SessionEvent)> on_session_;
};

RDMARPC_END_COROUTINES

}  // namespace rdmarpc

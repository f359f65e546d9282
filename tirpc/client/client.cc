// rdmarpc_clnt_create() puts libtirpc's CLIENT on a Client.

#include <mutex>
#include <random>

#include "base/fork.h"
#include "base/guarded.h"
#include "base/log.h"
#include "rpc/message.h"
#include "rpc/private_data.h"
#include "rpc/rdma_header.h"
#include "tirpc/at_exit.h"
#include "tirpc/client/arguments.h"
#include "tirpc/client/batch.h"
#include "tirpc/client/destination.h"
#include "tirpc/errors.h"
#include "tirpc/options.h"
#include "tirpc/uncancellable.h"

namespace rdmarpc::tirpc {
namespace {

using std::chrono::milliseconds;
using Clock = std::chrono::steady_clock;

/// The stubs that rpcgen writes use this timeout.
constexpr timeval default_timeout{25, 0};
constexpr std::chrono::seconds batch_exit_timeout{default_timeout.tv_sec};
/// A call without chunks has this much of transport and RPC headers, besides its credential's body.
constexpr size_t call_overhead = rpc::min_rdma_header_size + rpc::call_head_size + 16;

BoundedLog forked_call_log;

bool is_valid(const timeval& time) {
  return time.tv_sec >= 0 && time.tv_sec <= 100'000'000 && time.tv_usec >= 0 &&
         time.tv_usec <= 1'000'000;
}

milliseconds duration_of(const timeval& time) {
  return std::chrono::seconds(time.tv_sec) +
         std::chrono::ceil<milliseconds>(std::chrono::microseconds(time.tv_usec));
}

template <class Routine>
bool is_routine(xdrproc_t routine, Routine* known) {
  return reinterpret_cast<void*>(routine) == reinterpret_cast<void*>(known);
}

// Results that are known to be small need no Reply chunk, which costs a registration.
xdr::Extent result_bound(xdrproc_t routine, const rdmarpc_binding& binding) {
  if (routine == nullptr || is_routine(routine, xdr_void) || is_routine(routine, xdr_int) ||
      is_routine(routine, xdr_u_int) || is_routine(routine, xdr_bool) ||
      is_routine(routine, xdr_long) || is_routine(routine, xdr_u_long)) {
    return {BYTES_PER_XDR_UNIT, 0};
  }
  return {binding.max_results != 0 ? binding.max_results : xdr::unbounded,
          binding.bulk_result != 0 ? xdr::unbounded : 0};
}

// The loss is logged, since no later call is there to report it.
void warn_of_lost_batch(const std::optional<Error>& loss) {
  if (loss) {
    log(LogLevel::warning, "a batched call may not have run: {}", loss->what());
  }
}

/// The results are left for the program's own routine to decode.
struct Results {
  std::optional<xdr::Decoder> decoder;

  static void transcode(xdr::Encoder& encoder, const Results& /*self*/) { encoder.fail(); }
  static void transcode(xdr::Decoder& stream, Results& self) { self.decoder = stream; }
};

using AnyProcedure = Procedure<Arguments, Results>;

class Handle final : public CLIENT {
 public:
  Handle(const char* urls, rpcprog_t program, rpcvers_t version, const rdmarpc_options& options)
      : CLIENT{.cl_auth = authnone_create(), .cl_ops = &operations},
        bindings_(options),
        program_(program),
        version_(version),
        max_message_(xprt::max_message_size(transport_options(options))),
        server_(urls, options) {
    // The space is allocated only now that its size is known to be valid. No page of it is touched
    // until it is needed.
    scratch_ = std::make_unique_for_overwrite<std::byte[]>(max_message_);
    cl_netid = server_.netid();
  }

 private:
  static Handle& of(CLIENT* client) { return *static_cast<Handle*>(client); }

  static clnt_stat call(CLIENT* client, rpcproc_t procedure, xdrproc_t encoder, void* arguments,
                        xdrproc_t decoder, void* results, timeval timeout) {
    Handle& self = of(client);
    const Uncancellable uncancellable;
    const std::lock_guard lock(self.mutex_);
    self.error_ = guarded(
        [&] { return self.run(procedure, {encoder, arguments}, {decoder, results}, timeout); },
        [](const Error& error) { return failure(RPC_CANTSEND, errno_of(error), error.what()); });
    return self.error_.re_status;
  }

  static rpc_err failure(clnt_stat status, int error, std::string_view text) {
    set_last_error(text);
    return rpc_err_of(status, error);
  }

  static rpc_err failure(const Status& status) {
    set_last_error(status.message());
    return rpc_err_of(status);
  }

  static rpc_err cannot_encode(const Arguments& arguments) {
    return failure(RPC_CANTENCODEARGS, 0, describe(arguments.fault(), "arguments"));
  }

  rpc_err run(rpcproc_t number, Value arguments, Value results, const timeval& timeout) {
    if (creator_.is_inherited()) {
      // clnt_perror() prints only the errno.
      forked_call_log(LogLevel::error, "cannot make a call: {}", inherited_text);
      return failure(svc::inherited_handle());
    }
    if (!timeout_is_set_ && is_valid(timeout)) {
      timeout_ = timeout;
    }
    if (!take_credential()) {
      return failure(
          {.code = Status::Code::auth_error,
           .auth = AuthStat::rejectedcred,
           .detail = "it was not sent, since only AUTH_NONE and AUTH_SYS are supported"});
    }
    milliseconds left = duration_of(timeout_);
    const bool asked_for_no_wait = timeout.tv_sec == 0 && timeout.tv_usec == 0;
    const bool batched = asked_for_no_wait || left == milliseconds::zero();
    if (batching_) {
      const Clock::time_point began = Clock::now();
      if (!batch_->await_turn(batched, batched ? batch_timeout() : left)) {
        return failure(batched ? RPC_CANTSEND : RPC_TIMEDOUT, ETIMEDOUT,
                       "the call was not sent, since batched calls before it have had no answer");
      }
      batching_ = batched;
      if (const Status loss = batch_->take_loss(); !loss.ok()) {
        return failure(
            RPC_CANTSEND, rpc_err_of(loss).re_errno,
            "a batched call may not have run, so this one was not sent: " + loss.message());
      }
      left -= std::chrono::floor<milliseconds>(Clock::now() - began);
    }

    const rdmarpc_binding binding = bindings_.find(program_, version_, number);
    AnyProcedure procedure{program_, version_, number,
                           {},       {},       number == NULLPROC || binding.idempotent != FALSE};
    arguments.bulk = binding.bulk_argument;
    results.bulk = binding.bulk_result;
    Arguments sent(arguments, {scratch_.get(), max_message_});
    if (!batched) {
      procedure.max_results = result_bound(results.routine, binding);
      return exchange(procedure, sent, results, std::max(left, milliseconds(1)));
    }
    const rpc_err error =
        server_.stream() != nullptr ? write(procedure, sent) : start(procedure, sent);
    const bool expects_no_reply = asked_for_no_wait && results.routine == nullptr;
    return error.re_status != RPC_SUCCESS || expects_no_reply
               ? error
               : failure(RPC_TIMEDOUT, 0, "the call was sent with a timeout of zero");
  }

  CallOptions next_call(milliseconds timeout, bool batched) {
    return {.timeout = timeout, .credential = &credential_, .xid = ++xid_, .batched = batched};
  }

  rpc_err exchange(const AnyProcedure& procedure, const Arguments& sent, const Value& results,
                   milliseconds timeout) {
    const Result<Results> reply = server_.caller().call(procedure, sent, next_call(timeout, false));
    if (sent.fault() != Fault::none) {
      return cannot_encode(sent);
    }
    if (!reply) {
      return failure(reply.status());
    }
    const Fault fault = decode(*reply->decoder, results);
    return fault == Fault::none ? rpc_err_of(RPC_SUCCESS)
                                : failure(RPC_CANTDECODERES, 0, describe(fault, "results"));
  }

  // A batched call on a stream is with the kernel once this returns.
  rpc_err write(const AnyProcedure& procedure, const Arguments& sent) {
    if (!std::exchange(has_written_batch_, true)) {
      // A reply that met a closed socket would reset the connection, and the server would drop
      // unread calls.
      run_at_exit(server_.stream(), 2 * batch_exit_timeout, [&stream = *server_.stream()] {
        warn_of_lost_batch(stream.finish(batch_exit_timeout));
      });
    }
    const Status status =
        server_.caller().call(procedure, sent, next_call(batch_timeout(), true)).status();
    if (sent.fault() != Fault::none) {
      return cannot_encode(sent);
    }
    if (status.ok()) {
      return rpc_err_of(RPC_SUCCESS);
    }
    // RPC_TIMEDOUT would say that it was sent.
    const bool timed_out = status.code == Status::Code::timed_out;
    return failure(RPC_CANTSEND, timed_out ? ETIMEDOUT : rpc_err_of(status).re_errno,
                   status.message());
  }

  // A batched call that is not on a stream continues in the background. It is copied, since the
  // caller may reuse its memory at once.
  rpc_err start(AnyProcedure procedure, Arguments& sent) {
    const size_t size = call_overhead + credential_.body.size() + sent.encode_ahead();
    if (sent.fault() != Fault::none) {
      return cannot_encode(sent);
    }
    if (!batch_) {
      batch_ = std::make_shared<Batch>();
      run_at_exit(batch_, 2 * batch_exit_timeout,
                  [&batch = *batch_] { warn_of_lost_batch(batch.finish(batch_exit_timeout)); });
    }
    // No server's payload limit refuses a smaller call.
    const bool may_be_refused = size > rpc::header_allowance;
    procedure.max_results.stream = may_be_refused ? xdr::unbounded : 0;
    server_.caller().call_async(
        procedure, sent,
        [this, may_be_refused](const Result<Results>& reply) {
          batch_->ended(reply.status(), may_be_refused);
        },
        next_call(std::chrono::hours(1), true));
    batching_ = true;
    batch_->started(server_.is_session() || size > rpc::min_inline_threshold);
    return rpc_err_of(RPC_SUCCESS);
  }

  milliseconds batch_timeout() const {
    const milliseconds set = duration_of(timeout_);
    return timeout_is_set_ && set != milliseconds::zero() ? set : duration_of(default_timeout);
  }

  bool take_credential() {
    const opaque_auth auth = cl_auth != nullptr ? cl_auth->ah_cred : opaque_auth{};
    if (auth.oa_flavor != AUTH_NONE && auth.oa_flavor != AUTH_SYS) {
      return false;
    }
    const auto* body = reinterpret_cast<const std::byte*>(auth.oa_base);
    credential_.flavor = static_cast<AuthFlavor>(auth.oa_flavor);
    credential_.body.assign(body, body + auth.oa_length);
    return true;
  }

  static bool_t control(CLIENT* client, u_int request, void* info) {
    Handle& self = of(client);
    const std::lock_guard lock(self.mutex_);
    if (request == CLSET_FD_CLOSE || request == CLSET_FD_NCLOSE) {
      return TRUE;
    }
    return info != nullptr && self.apply(request, info);
  }

  bool apply(u_int request, void* info) {
    const auto get = [info](const auto& value) { return std::memcpy(info, &value, sizeof value); };
    const auto set = [info](auto& value) { return std::memcpy(&value, info, sizeof value); };
    switch (request) {
      case CLSET_TIMEOUT:
        if (!is_valid(*static_cast<timeval*>(info))) {
          return false;
        }
        timeout_is_set_ = true;
        return set(timeout_);
      case CLGET_TIMEOUT:
        return get(timeout_);
      case CLGET_SERVER_ADDR:
        return std::memcpy(info, server_.address().data(), server_.address().size());
      case CLGET_SVC_ADDR:
        return get(netbuf_of(server_.address()));
      case CLGET_XID:
        // A session chooses its own xids.
        return !server_.is_session() && get(xid_);
      case CLSET_XID:
        // The value is the xid of the next call.
        set(xid_);
        --xid_;
        return !server_.is_session();
      case CLGET_VERS:
        return get(version_);
      case CLSET_VERS:
        return set(version_);
      case CLGET_PROG:
        return get(program_);
      case CLSET_PROG:
        return set(program_);
      default:
        return false;
    }
  }

  static void get_error(CLIENT* client, rpc_err* error) {
    const std::lock_guard lock(of(client).mutex_);
    *error = of(client).error_;
  }

  static void destroy(CLIENT* client) {
    Handle& self = of(client);
    // After fork() there is no thread to stop, and the connection is the parent's.
    if (self.creator_.is_inherited()) {
      return;
    }
    const Uncancellable uncancellable;
    if (StreamClient* stream = self.server_.stream().get()) {
      warn_of_lost_batch(guarded([&] { return stream->finish(self.batch_timeout()); },
                                 [](const Error& error) { return std::optional(error); }));
    } else if (self.batch_) {
      warn_of_lost_batch(self.batch_->finish(self.batch_timeout()));
    }
    delete &self;
  }

  static inline clnt_ops operations{
      .cl_call = call,
      .cl_abort = [](CLIENT*) {},
      .cl_geterr = get_error,
      .cl_freeres = [](CLIENT*, xdrproc_t routine, void* object) -> bool_t {
        return release({routine, object});
      },
      .cl_destroy = destroy,
      .cl_control = control,
  };

  const CreatingProcess creator_;
  const Bindings bindings_;

  ForkSafeMutex mutex_;
  rpcprog_t program_;
  rpcvers_t version_;
  /// CLGET_XID returns the xid of the last call.
  uint32_t xid_ = std::random_device()();
  timeval timeout_ = default_timeout;
  bool timeout_is_set_ = false;
  Credential credential_;
  rpc_err error_{};

  const size_t max_message_;
  std::unique_ptr<std::byte[]> scratch_;

  bool has_written_batch_ = false;
  bool batching_ = false;
  /// There is no batch until a call goes on in the background.
  std::shared_ptr<Batch> batch_;
  /// Destroying the destination ends the batch's calls, so it comes last.
  Destination server_;
};

}  // namespace
}  // namespace rdmarpc::tirpc

CLIENT* rdmarpc_clnt_create(const char* url, rpcprog_t program, rpcvers_t version) {
  return rdmarpc_clnt_create_with(url, program, version, nullptr);
}

CLIENT* rdmarpc_clnt_create_with(const char* url, rpcprog_t program, rpcvers_t version,
                                 const rdmarpc_options* options) {
  using namespace rdmarpc;
  const tirpc::Uncancellable uncancellable;
  const auto create = [&]() -> CLIENT* {
    return new tirpc::Handle(url, program, version,
                             options != nullptr ? *options : rdmarpc_options{});
  };
  return guarded(create, [](const Error& error) {
    tirpc::set_last_error(error.what());
    const int cause = tirpc::errno_of(error);
    const auto* unresolved = dynamic_cast<const tirpc::Unresolved*>(&error);
    const clnt_stat status = unresolved != nullptr ? unresolved->status : RPC_SYSTEMERROR;
    rpc_createerr = {status, tirpc::rpc_err_of(status, cause)};
    return nullptr;
  });
}

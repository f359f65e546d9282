// Making calls: what a Client, a Session and a server's Peer have in common.
#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>

#include "rdmarpc/detail/numbers.h"
#include "rdmarpc/error.h"
#include "rdmarpc/executor.h"
#include "rdmarpc/rpc.h"

namespace rdmarpc {

namespace svc {
class OutgoingCall;
}

/// How a call ended.
struct Status {
  enum class Code {
    ok,
    // The call did not run.
    cannot_connect,
    cannot_send,  ///< Too large, not encodable, or out of local resources.
    congested,    ///< A Session has no room for it, not even in its queue.
    rpc_mismatch,
    auth_error,
    prog_unavail,
    prog_mismatch,
    proc_unavail,
    garbage_args,
    err_vers,
    // It may have run.
    system_err,
    err_chunk,
    timed_out,
    connection_lost,
    bad_reply,
    outcome_unknown,  ///< A Session cannot send it again without the risk of running it twice.
  };

  Code code = Code::ok;
  /// The versions that the server has, after a mismatch or ERR_VERS.
  uint32_t low = 0;
  uint32_t high = 0;
  AuthStat auth = AuthStat::ok;
  std::string detail{};
  /// The errno behind cannot_connect, cannot_send or connection_lost, or 0 if there is none.
  int cause = 0;

  bool ok() const { return code == Code::ok; }
  /// One line for people.
  std::string message() const;
};

struct CallOptions {
  /// Counts from now, and includes waiting for a connection or a credit.
  std::chrono::milliseconds timeout{60'000};
  /// Replaces the client's credential for this call.
  const Credential* credential = nullptr;
  /// Replaces the procedure's bound on its first Bulk result, where the arguments give a better
  /// bound.
  std::optional<size_t> max_bulk{};
  /// Set this to send a call again. Otherwise a fresh xid is chosen.
  std::optional<uint32_t> xid{};
  /// Makes a Session send a non-idempotent call again where it would end with outcome_unknown.
  bool resend = false;
  /// Not part of the API. It marks a libtirpc client's batched call, which may get no reply.
  bool batched = false;
};

namespace detail {

struct RecycleCall {
  void operator()(svc::OutgoingCall* call) const;
};
using CallPointer = std::unique_ptr<svc::OutgoingCall, RecycleCall>;

Status take_status(svc::OutgoingCall& call);
xdr::Decoder results_of(const svc::OutgoingCall& call);

/// A call with its types erased.
struct CallSpec {
  uint32_t program;
  uint32_t version;
  uint32_t procedure;
  xdr::Extent max_results;
  const void* arguments;
  void (*encode)(xdr::Encoder&, const void*);
  bool idempotent = false;
};

template <class A, class R>
CallSpec erase(const Procedure<A, R>& procedure, const A& arguments) {
  return {procedure.program,
          procedure.version,
          procedure.number,
          procedure.max_results,
          &arguments,
          [](xdr::Encoder& encoder, const void* value) { encoder(*static_cast<const A*>(value)); },
          procedure.idempotent};
}

/// As erase(), for a number of another type. One that an A cannot hold has no encoding.
template <class A, class R, class Given>
CallSpec erase_number(const Procedure<A, R>& procedure, const Given& number) {
  CallSpec spec = erase(procedure, A{});
  spec.arguments = &number;
  spec.encode = [](xdr::Encoder& encoder, const void* value) {
    A converted{};
    assign_number(converted, *static_cast<const Given*>(value)) ? encoder(converted)
                                                                : encoder.fail();
  };
  return spec;
}

}  // namespace detail

/// The results of a call, or why there are none. It owns the reply, so views within the results
/// are valid for as long as it lives, on any thread.
template <class T>
class [[nodiscard]] Result {
 public:
  explicit Result(detail::CallPointer call)
      : call_(std::move(call)), status_(detail::take_status(*call_)) {
    if (status_.ok() && !detail::results_of(*call_)(value_)) {
      status_.code = Status::Code::bad_reply;
    }
  }

  const Status& status() const { return status_; }
  explicit operator bool() const { return status_.ok(); }

  /// Each of these throws Error, with the status's message and cause, if the call failed.
  T& value() {
    require_success();
    return value_;
  }
  const T& value() const {
    require_success();
    return value_;
  }
  T& operator*() { return value(); }
  const T& operator*() const { return value(); }
  T* operator->() { return &value(); }
  const T* operator->() const { return &value(); }

 private:
  void require_success() const {
    if (!status_.ok()) {
      throw Error(status_.message(), status_.cause);
    }
  }

  detail::CallPointer call_;
  Status status_;
  T value_{};
};

RDMARPC_BEGIN_COROUTINES

/// Every call ends exactly once. Arguments are encoded before call() or call_async() returns,
/// except that Bulk data is not copied and must stay as it is until the call ends.
/// All functions may be used from any thread.
class Caller {
 public:
  /// Blocks. On a thread that carries calls, which is to say in a callback or
  /// in a handler that is not on a worker, it fails with cannot_send.
  template <class A, class R>
  Result<R> call(const Procedure<A, R>& procedure, const std::type_identity_t<A>& arguments = {},
                 const CallOptions& options = {}) const {
    return Result<R>(run(detail::erase(procedure, arguments), options));
  }

  /// `done(Result<R>)` runs later on the connection's thread and must not block. Only if that
  /// thread has ended does it run before this returns.
  template <class A, class R, class Done>
  void call_async(const Procedure<A, R>& procedure, const std::type_identity_t<A>& arguments,
                  Done done, const CallOptions& options = {}) const {
    start(detail::erase(procedure, arguments), options, completion<R>(std::move(done)));
  }

  /// With a number of another type, the call fails with cannot_send unless an A can hold it.
  template <class A, class R, detail::OtherNumber<A> Number>
  Result<R> call(const Procedure<A, R>& procedure, const Number& argument,
                 const CallOptions& options = {}) const {
    return Result<R>(run(detail::erase_number(procedure, argument), options));
  }
  template <class A, class R, class Done, detail::OtherNumber<A> Number>
  void call_async(const Procedure<A, R>& procedure, const Number& argument, Done done,
                  const CallOptions& options = {}) const {
    start(detail::erase_number(procedure, argument), options, completion<R>(std::move(done)));
  }

  /// For a coroutine. It resumes on the thread where it began if that has an Executor, and
  /// otherwise on the connection's. The Caller, the credential and Bulk data must last until then.
  template <class A, class R>
  Task<Result<R>> co_call(Procedure<A, R> procedure, std::type_identity_t<A> arguments = {},
                          CallOptions options = {}) const {
    const detail::CallSpec spec = detail::erase(procedure, arguments);
    CallAwaiter awaiter{{}, *this, spec, options};
    co_return Result<R>(co_await awaiter);
  }
  template <class A, class R, detail::OtherNumber<A> Number>
  Task<Result<R>> co_call(Procedure<A, R> procedure, Number argument,
                          CallOptions options = {}) const {
    const detail::CallSpec spec = detail::erase_number(procedure, argument);
    CallAwaiter awaiter{{}, *this, spec, options};
    co_return Result<R>(co_await awaiter);
  }

 protected:
  using Completion = Callback<void(detail::CallPointer)>;

  ~Caller() = default;

 private:
  struct CallAwaiter : std::suspend_always {
    void await_suspend(std::coroutine_handle<> coroutine) {
      caller.start(spec, options,
                   [this, coroutine, home = Executor::current()](detail::CallPointer call) {
                     ended = std::move(call);
                     if (home.is_current() || !home.post([coroutine] { coroutine.resume(); })) {
                       coroutine.resume();
                     }
                   });
    }
    detail::CallPointer await_resume() { return std::move(ended); }

    const Caller& caller;
    const detail::CallSpec& spec;
    const CallOptions& options;
    detail::CallPointer ended{};
  };

  template <class R, class Done>
  static Completion completion(Done done) {
    return [done = std::move(done)](detail::CallPointer call) mutable {
      done(Result<R>(std::move(call)));
    };
  }

  virtual detail::CallPointer run(const detail::CallSpec& spec,
                                  const CallOptions& options) const = 0;
  virtual void start(const detail::CallSpec& spec, const CallOptions& options,
                     Completion done) const = 0;
};

RDMARPC_END_COROUTINES

}  // namespace rdmarpc

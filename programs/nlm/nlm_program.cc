// Decodes each NLM call, lets it into its export, runs its procedure and answers it.
#include "fs/exports/restricted_handle.h"
#include "programs/nlm/grants.h"
#include "programs/nlm/procedures.h"
#include "programs/nlm/status_monitor.h"

namespace rdmarpc::nlm {
namespace {

using Intent = fs::ExportCall::Intent;

constexpr std::chrono::seconds response_patience{5};

template <class A>
fs::Handle handle_in(const A& arguments) {
  if constexpr (requires { arguments.lock; }) {
    return {arguments.lock.file.data, arguments.lock.file.size};
  } else {
    return {arguments.share.file.data, arguments.share.file.size};
  }
}

template <class A>
Intent intent_of(const A& arguments) {
  if constexpr (std::same_as<A, LockArguments>) {
    return arguments.exclusive ? Intent::change : Intent::read;
  }
  return Intent::read;
}

template <class A>
bool is_reclaim(const A& arguments) {
  if constexpr (requires { arguments.reclaim; }) {
    return arguments.reclaim;
  }
  return false;
}

uint64_t domain_of(const Core& core, const fs::Handle& handle) {
  return core.exports->resolve_volume(handle).storage_domain();
}

/// The handle is empty if the arguments are cut short.
template <class A>
fs::Handle peek_handle(Bytes bytes) {
  A arguments{};
  return xdr::Decoder(bytes)(arguments) ? handle_in(arguments) : fs::Handle{};
}

template <class A, class R>
using Serve = Task<Stat> (*)(LockCall&, const A&, R&);

template <class A, class R>
Task<Stat> enter_and_serve(Core& core, Call& call, bool is_message, Serve<A, R> serve,
                           const A& arguments, R& results) {
  // `is_starting` is read before state(), since the state is set before the flag turns false.
  const bool is_starting = core.is_starting;
  fs::LockState* const state = core.state();
  if (is_starting || state == nullptr) {
    co_return is_starting ? Stat::denied_grace_period : Stat::denied_nolocks;
  }
  // The server that has UDP and the portmapper lets in more hosts than are allowed.
  if (!core.allows(call.peer().address())) {
    co_return Stat::failed;
  }
  const fs::Handle handle = handle_in(arguments);
  fs::ExportCall files(call);
  fs::FileRef file;
  fs::Errc status = co_await files.enter(*core.exports, handle, intent_of(arguments));
  status = failed(status) ? status : files.resolve(handle, file);
  if (failed(status)) {
    co_return to_wire(status);
  }
  co_await files.allow_blocking();
  LockCall entered{core, *state, files, file, is_message};
  co_return co_await serve(entered, arguments, results);
}

template <class A, class R>
Task<Stat> serve_under_current_rules(Core& core, Call& call, bool is_message, Serve<A, R> serve,
                                     const A& arguments, R& results) {
  while (true) {
    try {
      co_return co_await enter_and_serve(core, call, is_message, serve, arguments, results);
    } catch (const fs::ExportWithdrawn&) {
      // The call has changed nothing, and keeps its place while it is let in anew.
      results = R{arguments.cookie};
    }
    co_await call.resume_on_shard();
  }
}

template <class R>
void send_response(Core& core, const Call& call, const R& results) {
  core.outbox.send({.route = route_to(call.peer()),
                    .program = nlm_program,
                    .version = nlm_version,
                    .procedure = call.header().procedure - proc::to_message + proc::to_response,
                    .arguments = encoded(results),
                    .one_way = true,
                    .patience = response_patience});
}

template <class A, class R>
Task<> answer_call(std::shared_ptr<Core> core, Call call, bool is_message, Serve<A, R> serve) {
  A arguments{};
  if (!call.decode(arguments)) {
    call.fail(AcceptStat::garbage_args);
    co_return;
  }
  R results{arguments.cookie};
  const fs::Handle handle = handle_in(arguments);
  CallQueues::Place place(core->queues, call.peer().address(), handle);
  try {
    co_await place.await_turn(call, domain_of(*core, handle));
    results.status =
        co_await serve_under_current_rules(*core, call, is_message, serve, arguments, results);
  } catch (const StorageStuck&) {
    results.status = to_wire(fs::Errc::try_later);
  } catch (const Cancelled& cancelled) {
    call.close_connection(cancelled.what());
    co_return;
  }
  const bool must_retry = results.status == Stat::denied_grace_period;
  const fs::LockState* const state = core->state();
  if (must_retry && std::same_as<A, CancelArguments> && state != nullptr &&
      !state->clients.in_grace()) {
    // Linux would take denied_grace_period for success, though its LOCK may yet be granted.
    call.end_without_reply();
  } else if (must_retry && is_reclaim(arguments)) {
    // Linux would take denied_grace_period as final, but retransmits after a close.
    call.close_connection("a lock cannot be reclaimed yet");
  } else if (is_message) {
    send_response(*core, call, results);
    call.reply();
  } else {
    call.reply(results);
  }
}

class NlmBuilder {
 public:
  explicit NlmBuilder(std::shared_ptr<Core> core) : core_(std::move(core)) {}

  template <class A, class R>
  void add(const Procedure<A, R>& procedure, Serve<A, R> serve) {
    add_on_file(procedure.number, std::string(procedure.name), false, serve);
  }

  template <class A, class R>
  void add_with_message(const Procedure<A, R>& procedure, Serve<A, R> serve) {
    add(procedure, serve);
    add_on_file(procedure.number + proc::to_message, std::string(procedure.name) + "_MSG", true,
                serve);
  }

  /// For a procedure that names no file and has no results.
  template <class A>
  void add_notice(const Procedure<A, xdr::Void>& procedure,
                  void (*take)(fs::LockState&, const Peer&, const A&)) {
    // This machine's status monitor need not be an allowed host.
    constexpr bool is_local = std::same_as<A, MonitorEvent>;
    auto handler = [core = core_, take](Call call) {
      A arguments{};
      fs::LockState* const state = core->state();
      if (!call.decode(arguments)) {
        call.fail(AcceptStat::garbage_args);
      } else if (state == nullptr) {
        call.reply();
      } else if (is_local || !denies(*core, call)) {
        take(*state, call.peer(), arguments);
        call.reply();
      }
    };
    program.add(procedure.number, {.handler = std::move(handler),
                                   .name = std::string(procedure.name),
                                   .max_results = proc::max_results,
                                   .idempotent = true,
                                   .blocking = true});
  }

  Program program{"nlm", nlm_program, nlm_version};

 private:
  // The handler begins on the shard, so that calls take their places in the order of arrival.
  template <class A, class R>
  void add_on_file(uint32_t number, const std::string& name, bool is_message, Serve<A, R> serve) {
    auto handler = [core = core_, is_message, serve](Call call) {
      spawn(answer_call(core, std::move(call), is_message, serve));
    };
    auto storage_domain = [core = core_](const CallHeader& /*header*/, Bytes arguments) {
      return domain_of(*core, peek_handle<A>(arguments));
    };
    auto describe = [core = core_](const CallHeader& /*header*/, Bytes arguments) {
      const fs::Handle handle = peek_handle<A>(arguments);
      return core->exports->resolve_volume(handle).describe(handle);
    };
    program.add(number, {.handler = std::move(handler),
                         .name = name,
                         .max_results = proc::max_results,
                         .idempotent = true,
                         .caller_expects_reply = !is_message,
                         .storage_domain = std::move(storage_domain),
                         .describe = std::move(describe)});
  }

  const std::shared_ptr<Core> core_;
};

}  // namespace

Program make_nlm_program(const std::shared_ptr<Core>& core) {
  NlmBuilder builder(core);
  builder.add_with_message(proc::test, serve::test);
  builder.add_with_message(proc::lock, serve::lock);
  builder.add_with_message(proc::cancel, serve::cancel);
  builder.add_with_message(proc::unlock, serve::unlock);
  builder.add(proc::nm_lock, serve::lock);
  builder.add(proc::share, serve::share);
  builder.add(proc::unshare, serve::unshare);
  builder.add_notice(proc::granted_response, take_grant_response);
  builder.add_notice(proc::monitor_event, take_monitor_event);
  builder.add_notice(proc::free_all, take_free_all);
  return std::move(builder.program);
}

}  // namespace rdmarpc::nlm

// Decodes each NLM call, lets it into its export, runs its procedure and answers it.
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
    return arguments.exclusive ? Intent::change : Intent::look;
  }
  return Intent::look;
}

template <class A>
bool is_reclaim(const A& arguments) {
  if constexpr (requires { arguments.reclaim; }) {
    return arguments.reclaim;
  }
  return false;
}

template <class A, class R>
using Serve = Task<Stat> (*)(LockCall&, const A&, R&);

template <class A, class R>
Task<Stat> enter_and_serve(Core& core, Call& call, bool is_message, Serve<A, R> serve,
                           const A& arguments, R& results) {
  // `is_starting` is read before state(), since the state is set before the flag turns false.
  const bool is_starting = core.is_starting;
  State* const state = core.state();
  if (is_starting || state == nullptr) {
    co_return is_starting ? Stat::denied_grace_period : Stat::denied_nolocks;
  }
  // A listener for this machine's status monitor lets in more than the allow list does.
  if (!core.outbox.allows(call.peer().address())) {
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
  try {
    results.status = co_await enter_and_serve(*core, call, is_message, serve, arguments, results);
  } catch (const Cancelled& cancelled) {
    call.close_connection(cancelled.what());
    co_return;
  }
  if (results.status == Stat::denied_grace_period && is_reclaim(arguments)) {
    // Linux would take that status as final, and retransmits after this.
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
    add_raw(procedure.number, std::string(procedure.name), [core = core_, serve](Call call) {
      spawn(answer_call(core, std::move(call), false, serve));
    });
  }

  template <class A, class R>
  void add_with_message(const Procedure<A, R>& procedure, Serve<A, R> serve) {
    add(procedure, serve);
    add_raw(procedure.number + proc::to_message, std::string(procedure.name) + "_MSG",
            [core = core_, serve](Call call) {
              spawn(answer_call(core, std::move(call), true, serve));
            });
  }

  /// For a procedure that names no file and has no results.
  template <class A>
  void add_notice(const Procedure<A, xdr::Void>& procedure,
                  void (*take)(State&, const Peer&, const A&)) {
    add_raw(procedure.number, std::string(procedure.name), [core = core_, take](Call call) {
      A arguments{};
      if (!call.decode(arguments)) {
        call.fail(AcceptStat::garbage_args);
        return;
      }
      if (State* state = core->state()) {
        take(*state, call.peer(), arguments);
      }
      call.reply();
    });
  }

  Program program{"nlm", nlm_program, nlm_version};

 private:
  // They run in order, or a CANCEL could pass its LOCK and leave a lock that nobody knows of.
  // For the same reason, a call that has lost its connection is left to its retransmission.
  void add_raw(uint32_t number, std::string name, std::function<void(Call)> handler) {
    const bool is_awaited = number < proc::granted.number || number == proc::nm_lock.number;
    program.add(number, {.handler = std::move(handler),
                         .name = std::move(name),
                         .max_results = proc::max_results,
                         .idempotent = true,
                         .blocking = true,
                         .in_order = true,
                         .is_always_awaited = is_awaited});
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

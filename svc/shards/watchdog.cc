#include "svc/shards/watchdog.h"

#include "svc/calls/dispatch.h"
#include "svc/shards/shard.h"

namespace rdmarpc::svc {
namespace {

using namespace std::chrono_literals;

constexpr Duration usual_period = 1s;
// Calls that are turned away hold their connection's credits for about twice this long.
constexpr Duration refusing_period = 50ms;

StuckDomain finding_for(const Shard& shard, const CallState& call) {
  CallDescription description = describe(*call.procedure, call.header, call.argument_bytes);
  const ProcedureName& name = shard.programs()->names()[call.procedure_index];
  if (description.storage.empty()) {
    description.storage = "storage that " + name.program_name + " uses";
  }
  return {std::move(description.storage), std::move(description.file), name.name, call.arrived_at};
}

}  // namespace

Duration Watchdog::period() const {
  const ServerServices* const server = shard_.engine().server.get();
  const Duration period = refusing_.empty() ? usual_period : refusing_period;
  return server != nullptr ? std::min(period, Duration(server->options.stuck_timeout) / 4) : period;
}

void Watchdog::watch() { timer_.start(shard_.loop(), period()); }

void Watchdog::check_soon() { timer_.start(shard_.loop(), {}); }

void Watchdog::check_calls() {
  // A call that ends here may let others arrive, which changes the shard's list, so the list is
  // copied.
  std::vector<CallState*> calls;
  for (const std::unique_ptr<CallState>& call : shard_.calls()) {
    if (call->is_lent()) {
      calls.push_back(call.get());
    }
  }
  for (CallState* const call : calls) {
    if (call->is_lent() && !call->connection->is_open()) {
      drop_if_not_started(*call);
    }
  }
  if (const ServerServices* const server = shard_.engine().server.get()) {
    check_storage(calls, server->options.stuck_timeout);
  }
  if (shard_.calls_lent() != 0 && !is_watching()) {
    watch();
  }
}

void Watchdog::drop_if_not_started(CallState& call) {
  // A session's calls are not dropped, since its client asks for their outcome with FENCE.
  if (call.connection_replay_policy != nullptr || call.procedure == nullptr) {
    return;
  }
  HandlerServices& handlers = *shard_.engine().handlers;
  const CallState::Stage stage = call.stage();
  if (stage == CallState::Stage::duplicate) {
    handlers.reply_cache.drop_duplicate(call);
  } else if (stage == CallState::Stage::worker_queue || stage == CallState::Stage::waiting) {
    handlers.workers.refuse(call, Refusal::caller_gone);
  }
}

void Watchdog::check_storage(const std::vector<CallState*>& calls, Duration timeout) {
  Engine& engine = shard_.engine();
  const TimePoint now = shard_.loop().now();
  const std::vector<uint64_t> stuck = engine.handlers->workers.find_stuck(now, timeout);
  std::erase_if(refusing_, [&](uint64_t domain) { return std::ranges::count(stuck, domain) == 0; });
  std::map<uint64_t, const CallState*> oldest;
  for (CallState* const call : calls) {
    if (!call->is_lent() || call->procedure == nullptr) {
      continue;
    }
    const CallState::Stage stage = call->stage();
    const Duration age = now - call->arrived_at;
    uint64_t domain = call->worker_domain;
    const bool is_in_stuck_domain = std::ranges::count(stuck, domain) != 0;
    if (stage == CallState::Stage::worker_queue || stage == CallState::Stage::waiting) {
      if (is_in_stuck_domain && age >= (refusing_.contains(domain) ? refusing_period : timeout)) {
        refusing_.insert(domain);
        engine.handlers->workers.refuse(*call, Refusal::storage_stuck);
      }
      continue;
    }
    const bool is_late_in_handler = stage == CallState::Stage::handler && domain == 0 &&
                                    waits_for_storage(*call->procedure) &&
                                    now - call->delivered_at >= timeout;
    if (is_late_in_handler) {
      domain = storage_domain(*call->procedure, call->header, call->argument_bytes);
    }
    // The call that makes a domain stuck may be another shard's, and this call may only be waiting
    // behind it.
    if (domain != 0 && age >= timeout &&
        (is_late_in_handler || (stage == CallState::Stage::worker && is_in_stuck_domain))) {
      const CallState*& first = oldest[domain];
      first = first != nullptr && first->arrived_at <= call->arrived_at ? first : call;
    }
  }
  StuckDomains::Findings findings;
  for (const auto& [domain, call] : oldest) {
    findings.emplace(domain, finding_for(shard_, *call));
  }
  if (std::exchange(has_reported_, !findings.empty()) || has_reported_) {
    engine.server->stuck_domains.update(shard_.loop().index(), std::move(findings), now);
  }
}

}  // namespace rdmarpc::svc

#include "svc/calls/workers.h"

#include <system_error>

#include "base/thread.h"
#include "svc/calls/own_domains.h"
#include "xprt/connection.h"

namespace rdmarpc::svc {
namespace {

using Stage = CallState::Stage;

// With the replacements for stuck threads, the total may reach this multiple of the usual limit.
constexpr unsigned max_threads_factor = 4;

// A read from a disk takes longer than this.
constexpr std::chrono::microseconds max_brief_duration{50};
// A call that was wrongly expected to be brief delays others for one to two of these periods.
constexpr std::chrono::microseconds check_period{500};
constexpr size_t max_queued_per_brief_call = 16;
constexpr uint8_t max_brevity = 16;
constexpr uint8_t brevity_penalty = 4;

constinit thread_local const Workers* current_workers = nullptr;

uint64_t domain_of(const CallState& call) {
  const uint64_t domain = call.worker_domain;
  return domain == 0 && call.procedure->in_order ? in_order_domain : domain;
}

bool may_refuse(const CallState& call, Refusal why) {
  // A client may close right after calls that it wants no reply to.
  const bool may_be_one_way = why == Refusal::caller_gone &&
                              !call.procedure->caller_expects_reply && !call.connection->failed() &&
                              call.connection->close_cause() == 0;
  return call.is_refusable && call.accepts(why) && !may_be_one_way;
}

}  // namespace

Workers::~Workers() { join(); }

bool Workers::is_current() { return current_workers != nullptr; }

void Workers::submit(CallState& call) {
  std::unique_lock lock(mutex_);
  queue_or_cut_short(lock, call, false);
}

void Workers::hold(CallState& call) {
  std::unique_lock lock(mutex_);
  if (call.wait->suspend(stopped_)) {
    call.enter(Stage::waiting);
    waiting_.push_back(call);
  } else {
    queue_or_cut_short(lock, call, true);
  }
}

void Workers::wake(CallState& call) {
  std::unique_lock lock(mutex_);
  call.ListHook<Queued>::unlink();
  queue_or_cut_short(lock, call, true);
}

void Workers::queue_or_cut_short(std::unique_lock<std::mutex>& lock, CallState& call,
                                 bool at_front) {
  if (stopped_ || !add_thread()) {
    const Refusal why = stopped_ ? Refusal::stopping : Refusal::no_thread;
    call.enter(Stage::handler);
    lock.unlock();
    call.cut_short(why);
    return;
  }
  // A call that has waited may have been handed a lock, so it is not refused any more.
  call.is_refusable = call.is_refusable && !at_front;
  call.enter(Stage::worker_queue);
  if (call.procedure->in_order) {
    const auto [behind, is_first] = in_order_.try_emplace(call.peer->id());
    call.waits_for_earlier_call = !is_first;
    if (!is_first) {
      behind->second.push_back(call);
      return;
    }
  }
  enqueue(call, at_front);
  ++submissions_;
  // A call that is beyond its share is chosen when a running call ends.
  if (RunningCall next; !needs_wake_up(call) || !choose(next)) {
    return;
  }
  std::condition_variable* const wake_up = take_sleeper();
  if (wake_up == nullptr) {
    return;
  }
  // Once the lock is released the call may end, and the server may then be destroyed. So only the
  // server's own threads, which it joins first, may unlock before notifying.
  if (current_workers == this || call.shard.loop().is_current()) {
    lock.unlock();
  }
  wake_up->notify_one();
}

// The thread that slept last is chosen, since its stack is still in the CPU's caches.
std::condition_variable* Workers::take_sleeper() {
  return sleepers_.empty() ? nullptr : &take_front(sleepers_).wake_up;
}

void Workers::wake_one() {
  if (std::condition_variable* const wake_up = take_sleeper()) {
    wake_up->notify_one();
  }
}

void Workers::enqueue(CallState& call, bool at_front) {
  Domain& domain = domains_[domain_of(call)];
  domain.id = domain_of(call);
  const HostKey key = call.peer->address().host_bytes();
  HostQueue& host = domain.hosts[key];
  host.key = key;
  PartQueue& part = host.parts[call.storage_part];
  part.id = call.storage_part;
  at_front ? part.calls.push_front(call) : part.calls.push_back(call);
  if (!part.is_linked()) {
    host.next_parts.push_back(part);
  }
  if (!host.is_linked()) {
    domain.next_hosts.push_back(host);
  }
  if (!domain.is_linked()) {
    next_domains_.push_back(domain);
  }
  ++queued_;
}

void Workers::dequeue(CallState& call) {
  call.ListHook<Queued>::unlink();
  --queued_;
  Domain& domain = domains_.at(domain_of(call));
  HostQueue& host = domain.hosts.at(call.peer->address().host_bytes());
  prune_queues(domain, host, host.parts.at(call.storage_part));
  if (call.procedure->in_order) {
    admit_next_in_order(call.peer->id());
  }
}

// A queue with no waiting call leaves the round robin, and is erased if it has no running call
// either.
void Workers::prune_queues(Domain& domain, HostQueue& host, PartQueue& part) {
  if (part.calls.empty()) {
    part.unlink();
    if (part.running == 0) {
      host.parts.erase(uint64_t{part.id});
    }
  }
  if (host.next_parts.empty()) {
    host.unlink();
  }
  if (host.parts.empty()) {
    domain.hosts.erase(HostKey(host.key));
  }
  if (domain.next_hosts.empty()) {
    domain.unlink();
  }
  if (domain.hosts.empty()) {
    domains_.erase(uint64_t{domain.id});
  }
}

void Workers::admit_next_in_order(uint64_t peer) {
  const auto behind = in_order_.find(peer);
  if (behind->second.empty()) {
    in_order_.erase(behind);
  } else {
    CallState& next = take_front(behind->second);
    next.waits_for_earlier_call = false;
    enqueue(next, false);
  }
}

void Workers::refuse(CallState& call, Refusal why) {
  std::unique_lock lock(mutex_);
  const Stage stage = call.stage();
  if (stopped_ || (stage != Stage::worker_queue && stage != Stage::waiting) ||
      !may_refuse(call, why)) {
    return;
  }
  if (stage == Stage::worker_queue && call.procedure->in_order) {
    refuse_in_order(lock, call, why);
  } else if (stage == Stage::worker_queue) {
    dequeue(call);
    call.enter(Stage::handler);
    lock.unlock();
    call.cut_short(why);
  } else if (call.wait->cancel()) {
    call.ListHook<Queued>::unlink();
    call.refusal = why;
    call.worker_domain = refused_domain;
    queue_or_cut_short(lock, call, true);
  }
}

// Only calls at the end of a connection's queue may be refused, so that no call runs without those
// before it.
void Workers::refuse_in_order(std::unique_lock<std::mutex>& lock, CallState& call, Refusal why) {
  CallQueue refused;
  CallQueue& behind = in_order_.at(call.peer->id());
  while (!behind.empty() && may_refuse(behind.back(), why)) {
    refused.splice(refused.begin(), behind, std::prev(behind.end()));
  }
  if (behind.empty() && !call.waits_for_earlier_call) {
    dequeue(call);
    refused.push_front(call);
  }
  for (CallState& each : refused) {
    each.enter(Stage::handler);
  }
  lock.unlock();
  while (!refused.empty()) {
    take_front(refused).cut_short(why);
  }
}

// Starts a thread if one more call would find none free. Returns whether any thread exists.
bool Workers::add_thread() {
  try {
    if (running_ + queued_ >= threads_.size() && threads_.size() < max_threads_ + stuck_) {
      threads_.push_back(start_thread("rpc-worker", [this] { work(); }));
      move_thread(threads_.back(), cpus_);
    }
    return true;
  } catch (const std::system_error&) {
    return !threads_.empty();
  }
}

// A stuck thread still counts as taken for its own domain, so only other domains may use its
// replacement. The last free thread goes only to a domain with no call running.
bool Workers::choose(RunningCall& running_call) {
  for (Domain& domain : next_domains_) {
    const unsigned taken = running_ - stuck_ + domain.stuck;
    const unsigned free = max_threads_ - std::min(taken, max_threads_);
    if (free == 0 || (domain.running != 0 && (free == 1 || domain.running >= 4 * free))) {
      continue;
    }
    for (HostQueue& host : domain.next_hosts) {
      // A domain's last threads are kept for those of its parts that have no call running.
      const bool has_room = domain.running < 3 * free && host.running < 2 * free;
      for (PartQueue& part : host.next_parts) {
        if (part.running == 0 || (has_room && (part.id == 0 || free > 2))) {
          running_call.domain = &domain;
          running_call.host = &host;
          running_call.part = &part;
          return true;
        }
      }
    }
  }
  return false;
}

bool Workers::is_brief(const CallState& call) const {
  return brevity_[call.procedure_index % brevity_.size()] >= max_brevity / 2;
}

bool Workers::can_wait_for_brief_calls(const CallState& call) const {
  return is_brief(call) && queued_ <= max_queued_per_brief_call * brief_calls_;
}

bool Workers::needs_wake_up(const CallState& call) const {
  return !has_polling_thread_ && !(has_checking_thread_ && can_wait_for_brief_calls(call));
}

void Workers::work() {
  current_workers = this;
  Spin spin(spin_);
  bool has_slept = true;
  bool may_poll = false;
  std::unique_lock lock(mutex_);
  Sleeper& sleeper = all_sleepers_.emplace_back();
  while (!stopped_) {
    RunningCall running_call;
    if (!choose(running_call) ||
        (has_slept && can_wait_for_brief_calls(running_call.part->calls.front()))) {
      has_slept = !std::exchange(may_poll, false) || has_polling_thread_;
      has_slept ? sleep(lock, sleeper) : poll_for_calls(lock, spin);
      continue;
    }
    CallState& call = begin_call(running_call);
    spin.worked(running_call.began_at);
    if (RunningCall next; choose(next) && needs_wake_up(next.part->calls.front())) {
      wake_one();
    }
    // The handler goes on running after it has answered, when the call is no longer ours.
    std::shared_ptr<const ProgramTable> programs = call.programs;
    lock.unlock();
    call.run_on_worker();
    programs.reset();
    const TimePoint ended_at = std::chrono::steady_clock::now();
    lock.lock();
    has_slept = false;
    may_poll = running_call.is_brief;
    end_call(running_call, ended_at);
  }
}

void Workers::poll_for_calls(std::unique_lock<std::mutex>& lock, Spin& spin) {
  has_polling_thread_ = true;
  const uint64_t seen = submissions_;
  lock.unlock();
  // The submitter still has the lock at first, and blocking on the lock would put this thread to
  // sleep.
  for (TimePoint now = std::chrono::steady_clock::now();
       spin.should_spin(now) && (submissions_ == seen || !lock.try_lock());) {
    const TimePoint before = now;
    std::this_thread::yield();
    now = std::chrono::steady_clock::now();
    spin.yielded(before, now);
  }
  if (!lock.owns_lock()) {
    lock.lock();
  }
  has_polling_thread_ = false;
}

void Workers::sleep(std::unique_lock<std::mutex>& lock, Sleeper& sleeper) {
  sleepers_.push_front(sleeper);
  if (has_checking_thread_ || brief_calls_ == 0) {
    sleeper.wake_up.wait(lock);
    sleeper.unlink();
    return;
  }
  has_checking_thread_ = true;
  sleeper.wake_up.wait_for(lock, check_period);
  sleeper.unlink();
  has_checking_thread_ = false;
  const TimePoint long_ago = std::chrono::steady_clock::now() - check_period;
  for (RunningCall& running_call : running_calls_) {
    if (running_call.is_brief && running_call.began_at <= long_ago) {
      running_call.is_brief = false;
      --brief_calls_;
    }
  }
}

CallState& Workers::begin_call(RunningCall& running_call) {
  Domain& domain = *running_call.domain;
  HostQueue& host = *running_call.host;
  PartQueue& part = *running_call.part;
  CallState& call = take_front(part.calls);
  call.enter(Stage::worker);
  running_call.ordered_peer = call.procedure->in_order ? call.peer->id() : 0;
  running_call.waits_for_storage = call.worker_domain != 0;
  running_calls_.push_back(running_call);
  --queued_;
  ++running_;
  running_call.procedure_index = call.procedure_index;
  running_call.is_brief = is_brief(call);
  running_call.began_at = std::chrono::steady_clock::now();
  brief_calls_ += running_call.is_brief ? 1 : 0;
  ++domain.running;
  ++host.running;
  ++part.running;
  host.next_parts.splice(host.next_parts.end(), host.next_parts,
                         List<PartQueue>::s_iterator_to(part));
  domain.next_hosts.splice(domain.next_hosts.end(), domain.next_hosts,
                           List<HostQueue>::s_iterator_to(host));
  next_domains_.splice(next_domains_.end(), next_domains_, List<Domain>::s_iterator_to(domain));
  prune_queues(domain, host, part);
  return call;
}

void Workers::end_call(RunningCall& running_call, TimePoint now) {
  uint8_t& brevity = brevity_[running_call.procedure_index % brevity_.size()];
  brevity = now - running_call.began_at < max_brief_duration
                ? std::min<uint8_t>(brevity + 1, max_brevity)
                : brevity - std::min(brevity, brevity_penalty);
  brief_calls_ -= running_call.is_brief ? 1 : 0;
  running_call.unlink();
  --running_;
  --running_call.domain->running;
  --running_call.host->running;
  --running_call.part->running;
  stuck_ -= running_call.is_stuck ? 1 : 0;
  running_call.domain->stuck -= running_call.is_stuck ? 1 : 0;
  prune_queues(*running_call.domain, *running_call.host, *running_call.part);
  if (running_call.ordered_peer != 0) {
    admit_next_in_order(running_call.ordered_peer);
  }
}

std::vector<uint64_t> Workers::find_stuck(TimePoint now, Duration timeout) {
  std::vector<uint64_t> domains;
  const std::lock_guard lock(mutex_);
  for (RunningCall& running_call : running_calls_) {
    running_call.first_seen_at = running_call.first_seen_at.value_or(now);
    if (!running_call.waits_for_storage || now - *running_call.first_seen_at < timeout) {
      continue;
    }
    if (!running_call.is_stuck && !stopped_ && stuck_ < (max_threads_factor - 1) * max_threads_) {
      running_call.is_stuck = true;
      ++stuck_;
      ++running_call.domain->stuck;
      add_thread();
      wake_one();
    }
    if (std::ranges::count(domains, running_call.domain->id) == 0) {
      domains.push_back(running_call.domain->id);
    }
  }
  return domains;
}

void Workers::stop() {
  CallQueue unstarted;
  {
    const std::lock_guard lock(mutex_);
    stopped_ = true;
    for (auto& [peer, behind] : in_order_) {
      unstarted.splice(unstarted.end(), behind);
    }
    while (!next_domains_.empty()) {
      List<HostQueue>& hosts = take_front(next_domains_).next_hosts;
      while (!hosts.empty()) {
        List<PartQueue>& parts = take_front(hosts).next_parts;
        while (!parts.empty()) {
          unstarted.splice(unstarted.begin(), take_front(parts).calls);
        }
      }
    }
    // A wait that cannot be cancelled has a Waker on its way to wake().
    for (auto next = waiting_.begin(); next != waiting_.end();) {
      CallState& call = *next++;
      if (call.wait->cancel()) {
        call.ListHook<Queued>::unlink();
        unstarted.push_back(call);
      }
    }
    while (!sleepers_.empty()) {
      wake_one();
    }
  }
  while (!unstarted.empty()) {
    CallState& call = take_front(unstarted);
    call.enter(Stage::handler);
    call.cut_short(Refusal::stopping);
  }
}

void Workers::move_to(const cpu_set_t& cpus) {
  const std::lock_guard lock(mutex_);
  cpus_ = cpus;
  for (std::thread& thread : threads_) {
    move_thread(thread, cpus_);
  }
}

void Workers::join() {
  stop();
  for (std::thread& thread : threads_) {
    thread.join();
  }
  threads_.clear();
}

}  // namespace rdmarpc::svc

// One schedule of the simulation.
//
// A client sends a call again, with the same xid, whenever a fault ends it, and faults stop after
// a while. So unless its client or the server is closed, every call must succeed in the end. The
// clock moves only for a stall or on purpose: elsewhere, a call that needs time is a deadlock.
#include "tests/xprt/rdma/schedule.h"

#include <fmt/core.h>

#include <algorithm>

#include "tests/xprt/rdma/service.h"
#include "tests/xprt/rdma/stepped.h"

namespace rdmarpc::sim {
namespace {

using namespace std::chrono_literals;
using Code = Status::Code;

// The smallest pool for this payload holds one largest call.
constexpr uint32_t max_payload = 64 << 10;
constexpr size_t smallest_pool = 136 << 10;
constexpr unsigned failures_before_calm = 12;
constexpr unsigned max_attempts = 200;

/// Calls are slices of this.
Bytes slice_of_noise(Random& random, uint32_t size) {
  static const Data noise = pattern(2 * max_payload);
  return std::span(noise).subspan(random.below(max_payload), size);
}

bool same(Bytes left, Bytes right) {
  return left.size() == right.size() &&
         (left.empty() || std::memcmp(left.data(), right.data(), left.size()) == 0);
}

bool same_data(const Items& left, const Items& right) {
  return same(left.first.bytes, right.first.bytes) && same(left.second.bytes, right.second.bytes) &&
         same(left.tail.bytes, right.tail.bytes);
}

Device draw_device(Random& random, MemoryRules rules) {
  Device device = Device::with(rules);
  fabric::Limits& limits = device.limits;
  limits.queues = {random.pick({1U, 2U, 3U, 4U, 8U, 256U}), random.pick({2U, 3U, 6U, 12U, 256U})};
  limits.max_sge = random.pick({1U, 2U, 6U});
  limits.max_read_sge = std::min(limits.max_read_sge, limits.max_sge);
  limits.max_inline = random.pick({0U, 64U, 512U});
  limits.read_depth = random.pick({1U, 2U, 16U});
  limits.peer_can_invalidate |= rules == MemoryRules::roce && random.one_in(2);
  limits.has_windows = !random.one_in(3);
  return device;
}

Faults draw_faults(Random& random) {
  return {.open = random.pick({0U, 0U, 4U}),
          .registration = random.pick({0U, 0U, 5U}),
          .expose = random.pick({0U, 0U, 5U}),
          .post = random.pick({0U, 8U, 60U}),
          .link = random.pick({0U, 8U, 60U})};
}

TransportOptions draw_transport(Random& random) {
  return {.max_payload = max_payload,
          .credits = random.pick({1U, 2U, 5U, 16U}),
          .backchannel_credits = random.pick({1U, 2U}),
          .inline_send = random.pick({1024U, 1024U, 4096U}),
          .inline_receive = random.pick({1024U, 1024U, 4096U})};
}

class Schedule {
 public:
  Schedule(Scheduler& scheduler, Verdict& verdict);
  ~Schedule();
  void run();

 private:
  struct Host {
    Host(Switch& network, const Device& device) : fabric(network, device) {}

    MemoryFabric fabric;
    std::optional<SteppedClient> client;
    bool closed = false;
  };

  struct Errand {
    Host* host;
    Items arguments;  // `middle` is its place in errands_.
    bool idempotent;
    unsigned attempts = 0;
    unsigned runs = 0;
    uint32_t stamp = 0;
    bool in_flight = false;
    bool succeeded = false;
  };

  void check(bool rule, std::string_view broken);
  void note(const char* event) { ++verdict_.tally[event]; }
  void start_server(MemoryRules rules);
  void start_clients(MemoryRules rules);
  void plan_errands();

  bool send_next();
  void send(Errand& errand);
  void ended(Errand& errand, const Result<Items>& result);
  bool is_excused(const Errand& errand, Code code) const;
  bool handle(Call& call, const Items& arguments);
  void call_back(const Peer& peer, uint32_t errand);
  bool answer_one();

  void run_some_turns();
  void disturb();
  void calm_down();
  void check_results();

  Scheduler& scheduler_;
  Random& random_;
  Verdict& verdict_;
  Switch network_;
  const bool faulty_;
  bool needs_time_ = false;
  bool stopping_ = false;
  unsigned failures_ = 0;

  std::optional<MemoryFabric> server_fabric_;
  Service service_;
  Service callback_service_;
  std::optional<SteppedServer> server_;
  Address address_;
  std::deque<Host> hosts_;

  std::vector<Errand> errands_;
  std::vector<Errand*> unsent_;
  size_t unfinished_ = 0;
  /// Errands whose held calls wait for a callback, once for each.
  std::vector<uint32_t> calling_back_;
  Actor caller_;
  Actor answerer_;
};

Schedule::Schedule(Scheduler& scheduler, Verdict& verdict)
    : scheduler_(scheduler),
      random_(scheduler.random()),
      verdict_(verdict),
      network_(scheduler),
      faulty_(!random_.one_in(3)),
      caller_(scheduler, [this] { return send_next(); }),
      answerer_(scheduler, [this] { return answer_one(); }) {
  const MemoryRules rules =
      random_.pick({MemoryRules::roce, MemoryRules::iwarp_device, MemoryRules::unregistered});
  note(rules == MemoryRules::roce           ? "rules_roce"
       : rules == MemoryRules::iwarp_device ? "rules_iwarp_device"
                                            : "rules_unregistered");
  start_server(rules);
  start_clients(rules);
  plan_errands();
}

Schedule::~Schedule() {
  stopping_ = true;
  for (Host& host : hosts_) {
    host.client.reset();
  }
  server_.reset();
  service_.held.clear();
  callback_service_.held.clear();
}

void Schedule::check(bool rule, std::string_view broken) {
  if (!rule) {
    scheduler_.violation(std::string(broken));
  }
}

void Schedule::start_server(MemoryRules rules) {
  server_fabric_.emplace(network_, draw_device(random_, rules));
  server_fabric_->device().faults = faulty_ ? draw_faults(random_) : Faults{};
  service_.holds = [this](Call& call, const Items& arguments) { return handle(call, arguments); };
  // Only the last budget is enough for large arenas.
  const ServerOptions options{
      .transport = draw_transport(random_),
      .shards = random_.between(1, 3),
      .pool_budget = smallest_pool * random_.pick({2U, 2U, 2U, 2U, 3U, 3U, 5U, 5U, 40U, 640U}) / 2,
      .pool_high_watermark = random_.pick({5U, 75U, 100U}),
      .reply_cache_lifetime = 1000h};
  address_ = server_.emplace(scheduler_, *server_fabric_, options, service_.program()).listen();
}

void Schedule::start_clients(MemoryRules rules) {
  callback_service_.holds = [this](Call&, const Items&) {
    answerer_.wake();
    return random_.one_in(2);
  };
  for (uint32_t count = random_.between(1, 3); count != 0; --count) {
    Host& host = hosts_.emplace_back(network_, draw_device(random_, rules));
    host.fabric.device().faults = faulty_ && random_.one_in(2) ? draw_faults(random_) : Faults{};
    const ClientOptions options{.transport = draw_transport(random_),
                                .source = Address::parse(random_.pick({"127.0.0.2", "127.0.0.3"}))};
    host.client.emplace(scheduler_, host.fabric, address_, options, callback_service_.program());
  }
}

void Schedule::plan_errands() {
  const auto bytes = [this](uint32_t large) {
    const uint32_t bound = random_.pick({1U, 1U, 10U, 300U, 1100U, 4200U, large});
    return slice_of_noise(random_, random_.below(bound));
  };
  unfinished_ = random_.pick({2U, 6U, 12U, 30U});
  errands_.reserve(unfinished_);
  for (uint32_t id = 0; id < unfinished_; ++id) {
    errands_.push_back({.host = &hosts_[random_.below(hosts_.size())],
                        .arguments = {{bytes(40'000)}, id, {bytes(12'000)}, {bytes(12'000)}},
                        .idempotent = !random_.one_in(3)});
    unsent_.push_back(&errands_.back());
  }
  caller_.wake();
}

bool Schedule::send_next() {
  if (unsent_.empty()) {
    return false;
  }
  Errand& errand = *unsent_.back();
  unsent_.pop_back();
  if (errand.host->client) {
    send(errand);
  }
  return true;
}

void Schedule::send(Errand& errand) {
  const Items& arguments = errand.arguments;
  Procedure<Items, Items> procedure = errand.idempotent ? mirror : stamp;
  if (!random_.one_in(4)) {
    const size_t bulk = arguments.first.bytes.size();
    procedure.max_results = {xdr::size_of(arguments) - xdr::padded(bulk), bulk};
  }
  ++errand.attempts;
  errand.in_flight = true;
  errand.host->client->call_async(
      procedure, arguments, [this, &errand](const Result<Items>& result) { ended(errand, result); },
      {.timeout = random_.one_in(2) ? 2s : 60s, .xid = arguments.middle});
}

bool Schedule::is_excused(const Errand& errand, Code code) const {
  switch (code) {
    case Code::cannot_connect:
    case Code::connection_lost:
      return faulty_ || stopping_ || errand.host->closed;
    case Code::cannot_send:
      return errand.host->fabric.counters().faults != 0;
    case Code::timed_out:
      return needs_time_;
    default:
      return false;
  }
}

void Schedule::ended(Errand& errand, const Result<Items>& result) {
  check(std::exchange(errand.in_flight, false), "a call ended twice");
  if (result) {
    note("calls_ok");
    errand.succeeded = true;
    check(same_data(*result, errand.arguments), "a reply had the wrong bytes");
    check(result->middle == (errand.idempotent ? errand.arguments.middle : errand.stamp),
          "a reply was another call's");
  } else if (!is_excused(errand, result.status().code) || errand.attempts == max_attempts) {
    check(false, "a call failed: " + result.status().message());
  } else if (!stopping_ && !errand.host->closed) {
    note(result.status().code == Code::timed_out ? "calls_timed_out" : "calls_cut_off");
    if (++failures_ == failures_before_calm) {
      calm_down();
    }
    if (random_.one_in(2)) {
      send(errand);
    } else {
      unsent_.push_back(&errand);
      caller_.wake();
    }
    return;
  }
  --unfinished_;
}

bool Schedule::handle(Call& call, const Items& arguments) {
  Errand& errand = errands_.at(arguments.middle);
  check(same_data(arguments, errand.arguments), "a handler got the wrong bytes");
  check(++errand.runs == 1 || errand.idempotent, "a non-idempotent call ran twice");
  errand.stamp = service_.runs;
  if (random_.one_in(2)) {
    return false;
  }
  if (random_.one_in(3)) {
    call_back(call.peer(), arguments.middle);
  }
  answerer_.wake();
  return true;
}

void Schedule::call_back(const Peer& peer, uint32_t errand) {
  const Items sent{{slice_of_noise(random_, random_.below(400))}, errand};
  calling_back_.push_back(errand);
  peer.call_async(mirror, sent,
                  [this, sent](const Result<Items>& result) {
                    const auto found = std::ranges::find(calling_back_, sent.middle);
                    check(found != calling_back_.end(), "a callback ended twice");
                    if (found != calling_back_.end()) {
                      calling_back_.erase(found);
                    }
                    if (result) {
                      note("callbacks_ok");
                      check(same_data(*result, sent) && result->middle == sent.middle,
                            "a callback had the wrong bytes");
                    } else {
                      check(faulty_, "a callback failed: " + result.status().message());
                    }
                    answerer_.wake();
                  },
                  // The forward calls' own xids, so that the two directions collide.
                  {.timeout = 5s, .xid = static_cast<uint32_t>(verdict_.tally["callbacks"]++)});
}

// Outside any loop, like a handler's own thread.
bool Schedule::answer_one() {
  if (!callback_service_.held.empty()) {
    callback_service_.answer(random_.below(callback_service_.held.size()));
    return true;
  }
  const size_t count = service_.held.size();
  const size_t first = random_.below(count);
  for (size_t i = 0; i < count; ++i) {
    const size_t index = (first + i) % count;
    const uint32_t errand = service_.held[index].call.header().xid;
    if (std::ranges::find(calling_back_, errand) == calling_back_.end()) {
      service_.answer(index);
      return true;
    }
  }
  return false;
}

void Schedule::run_some_turns() {
  const uint64_t end = scheduler_.turns() + random_.below(errands_.size() * 12 + 20);
  scheduler_.run_until([&] { return scheduler_.turns() >= end; });
}

void Schedule::disturb() {
  Host& host = hosts_[random_.below(hosts_.size())];
  const std::vector<Probe*>& ends = (random_.one_in(2) ? host.fabric : *server_fabric_).probes();
  Probe* const end = ends.empty() ? nullptr : ends[random_.below(ends.size())];
  const uint32_t choice = random_.below(8);
  if (choice == 0) {
    host.closed = true;
    host.client->close();
  } else if (choice == 1 && service_.peer) {
    service_.peer->close("on purpose");
  } else if (choice == 2) {
    needs_time_ = true;
    scheduler_.skip(2500ms);
  } else if (choice == 3 && end != nullptr) {
    needs_time_ = true;
    end->stall(true);
  } else if (choice == 4 && end != nullptr) {
    needs_time_ = true;
    end->ignore_reads();
  } else if (end != nullptr) {
    end->sever();
  }
}

void Schedule::calm_down() {
  server_fabric_->device().faults = {};
  for (Host& host : hosts_) {
    host.fabric.device().faults = {};
  }
}

void Schedule::run() {
  for (uint32_t count = faulty_ ? random_.below(5) : 0; count != 0; --count) {
    run_some_turns();
    disturb();
  }
  if (random_.one_in(4)) {
    run_some_turns();
    note("shutdowns");
    stopping_ = true;
    const TimePoint start = scheduler_.now();
    const bool drained = server_->stop();
    check(needs_time_ || (drained && scheduler_.now() == start), "the shutdown hung");
  }
  const bool finished =
      scheduler_.run_until([&] { return unfinished_ == 0; }, needs_time_ ? 100h : 0h);
  check(finished, fmt::format("deadlock: {} calls have not ended", unfinished_));
  if (finished) {
    check_results();
  }
}

void Schedule::check_results() {
  for (const Errand& errand : errands_) {
    // A shutdown finishes the calls that it has begun.
    check(errand.succeeded || faulty_ || errand.runs == 0, "a call ran and its reply was lost");
  }
  calm_down();
  scheduler_.run_for(needs_time_ ? 100s : 0s);
  check(calling_back_.empty(), "a callback never ended");
  server_->audit();
  for (Host& host : hosts_) {
    host.client->audit();
    host.client->close();
    verdict_.tally["binds"] += host.fabric.counters().binds;
    verdict_.tally["local_invalidations"] += host.fabric.counters().local_invalidations;
    verdict_.tally["faults"] += host.fabric.counters().faults;
  }
  scheduler_.run_for(10s);
  server_->audit();
  check(server_fabric_->counters().endpoints + server_fabric_->counters().regions == 0,
        "the server kept an endpoint or a region of a client that has gone");
  for (const char* name : {"send_queue_waits", "pool_waits", "long_calls", "read_chunks",
                           "write_chunks", "reply_chunks", "remote_invalidations",
                           "reply_cache_hits", "rejected_no_resources", "timeouts"}) {
    verdict_.tally[name] = server_->counter(name);
  }
  verdict_.tally["turns"] = scheduler_.turns();
}

}  // namespace

Verdict run_schedule(uint64_t seed) {
  Verdict verdict;
  Scheduler scheduler(seed);
  Schedule(scheduler, verdict).run();
  verdict.violations = scheduler.take_violations();
  return verdict;
}

}  // namespace rdmarpc::sim

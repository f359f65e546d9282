// Two paths under verified load, while one of them fails again and again. RDMARPC_SEED runs that
// seed alone, and RDMARPC_FAILOVER_SEEDS sets how many run.
#include <fmt/core.h>

#include <boost/test/unit_test.hpp>
#include <list>

#include "tests/clnt/two_paths.h"
#include "tests/support/seeded.h"
#include "tests/xprt/fabric/memory/end.h"

namespace rdmarpc::sim {
namespace {

using namespace std::chrono_literals;
using Tally = std::map<std::string, uint64_t>;

struct Parcel {
  uint32_t lane = 0;
  /// Unique, and ascending.
  uint32_t number = 0;
  xdr::Bulk data;
};

/// Counts its runs, and returns its arguments.
constexpr Procedure<Parcel, Parcel> count{
    .program = 0x20000099, .version = 1, .number = 1, .idempotent = false};
/// Overwrites the lane's block. Like NFS's WRITE it may run twice, but never after a newer one.
constexpr auto overwrite = Procedure<Parcel, Parcel>{count.program, 1, 2}.as_idempotent();

enum class Harm { reset, half_open, black_hole, calls_delayed, replies_delayed, both_delayed };
constexpr uint32_t harms = 6;

class Failover {
 public:
  Failover(Scheduler& scheduler, uint64_t seed)
      : scheduler_(scheduler),
        random_(scheduler.random()),
        world_(scheduler, static_cast<MemoryRules>(seed % 3)) {
    // Few credits, so that the server's log of replies wraps all the time.
    world_.options.transport.credits = random_.pick({4U, 8U});
    world_.chosen.transport.handshake_timeout = 200ms;
    world_.chosen.policy = random_.pick({PathPolicy::round_robin, PathPolicy::fewest_in_flight});
    world_.chosen.heartbeat_interval = 2 * tick_period;
    world_.chosen.heartbeat_timeout = 4 * tick_period;
    world_.chosen.max_backoff = 2 * tick_period;
    const auto take = [this](Call call, const Parcel& parcel) { arrive(std::move(call), parcel); };
    world_.start(Program("failover", count.program, 1).add(count, take).add(overwrite, take));
  }

  Tally run(uint32_t rounds) {
    for (uint32_t round = 0; round < rounds && !failed_; ++round) {
      strike(random_.below(2), static_cast<Harm>(round % harms));
    }
    loading_ = false;
    run_until("the last calls to end", [&] { return std::ranges::none_of(lanes_, &Lane::busy); });
    run_until("the paths to heal", [&] { return world_.session->is_whole(); });
    scheduler_.run_for(1s);
    if (!failed_) {
      world_.server->audit();
      world_.session->audit();
    }
    for (const PathStatus& path : world_.session->paths()) {
      tally_["resends"] += path.resends;
    }
    tally_["calls"] = runs_.size();
    tally_["turns"] = scheduler_.turns();
    tally_["replayed_replies"] = world_.server->counter("reply_cache_hits");
    tally_["read_chunks"] = world_.server->counter("read_chunks");
    tally_["write_chunks"] = world_.server->counter("write_chunks");
    tally_["late_calls"] = world_.server_fabric.counters().late_sends;
    tally_["late_replies"] = world_.client_fabric.counters().late_sends;
    // Its completions use the members.
    failed_ = true;
    world_.session.reset();
    return tally_;
  }

 private:
  static constexpr std::chrono::milliseconds tick_period{10};

  /// Has one call at a time.
  struct Lane {
    bool busy = false;
    Data sent;
    /// The number of the last overwrite that the server has applied.
    uint32_t block = 0;
  };
  struct Runs {
    uint32_t count = 0;
    const Loop* shard = nullptr;
    std::string source;
  };
  struct Slow {
    Call call;
    Parcel parcel;
    TimePoint until;
  };

  void check(bool holds, const char* what, uint32_t number) {
    if (!holds && !std::exchange(failed_, true)) {
      scheduler_.violation(fmt::format("call {} {}", number, what));
    }
  }

  void call(uint32_t index) {
    Lane& lane = lanes_[index];
    const auto number = static_cast<uint32_t>(runs_.size());
    const bool counts = random_.one_in(2);
    runs_.emplace_back();
    lane.busy = true;
    lane.sent =
        pattern(random_.one_in(8) ? random_.between(4000, 9000) : random_.below(200), number);
    const auto done = [this, &lane, number, counts](const Result<Parcel>& result) {
      if (!result) {
        check(false, ("failed: " + result.status().message()).c_str(), number);
      }
      check(result->number == number && copy_of(result->data.bytes) == lane.sent,
            "came back changed", number);
      check(counts ? runs_[number].count == 1 : lane.block == number, "left no trace", number);
      // Whatever the transport still did with this memory would show.
      lane.sent = Data();
      lane.busy = false;
    };
    world_.session->call_async(counts ? count : overwrite, {index, number, {lane.sent}}, done,
                               {.max_bulk = lane.sent.size()});
  }

  void arrive(Call call, const Parcel& parcel) {
    Runs& runs = runs_.at(parcel.number);
    const std::string source = call.peer().address().host();
    if (runs.count++ != 0) {
      check(call.header().procedure != count.number, "ran twice", parcel.number);
      tally_["resends_on_another_shard"] += runs.shard != scheduler_.current_loop() ? 1 : 0;
      tally_["resends_from_another_address"] += runs.source != source ? 1 : 0;
    }
    runs.shard = scheduler_.current_loop();
    runs.source = source;
    check(copy_of(parcel.data.bytes) == pattern(parcel.data.bytes.size(), parcel.number),
          "arrived changed", parcel.number);
    if (random_.one_in(16)) {
      // For up to twice as long as it takes to give a path up.
      slow_.push_back(
          {std::move(call), parcel, scheduler_.now() + tick_period * random_.below(13)});
    } else {
      apply(call, parcel);
    }
  }

  void apply(Call& call, const Parcel& parcel) {
    if (call.header().procedure == overwrite.number) {
      uint32_t& block = lanes_.at(parcel.lane).block;
      check(parcel.number >= block, "overwrote a newer one", parcel.number);
      block = parcel.number;
    }
    call.reply(parcel);
  }

  /// It ends with everything that can happen at this time, or, if `cut_short`, in the midst of it.
  void tick(bool cut_short = false) {
    for (uint32_t index = 0; index < lanes_.size() && loading_; ++index) {
      if (!lanes_[index].busy && (cut_short || random_.one_in(3))) {
        call(index);
      }
    }
    std::erase_if(slow_, [&](Slow& slow) {
      if (slow.until <= scheduler_.now()) {
        apply(slow.call, slow.parcel);
      }
      return !slow.call;
    });
    if (cut_short) {
      const uint64_t last_turn = scheduler_.turns() + random_.below(150);
      scheduler_.run_until([&] { return scheduler_.turns() >= last_turn; });
    } else {
      scheduler_.run_for(tick_period);
    }
  }

  template <class Condition>
  void run_until(const char* what, Condition holds) {
    for (int ticks = 0; !failed_ && !holds(); ++ticks) {
      if (ticks == 1000) {
        scheduler_.violation(fmt::format("waited in vain for {}", what));
        failed_ = true;
      }
      tick();
    }
  }

  void run_for(uint32_t ticks) {
    while (ticks-- != 0) {
      tick();
    }
  }

  PathStatus path(size_t index) const { return world_.session->paths().at(index); }

  void strike(size_t victim, Harm harm) {
    const uint64_t calls = path(victim).calls;
    // With nothing left of the last round, so that every end is of a connection that is up.
    run_until("a healed path to carry load", [&] {
      return world_.session->is_whole() && path(victim).calls > calls &&
             world_.server_fabric.probes().size() == 3 && world_.client_fabric.probes().size() == 3;
    });
    if (failed_) {
      return;
    }
    tick(true);
    const uint64_t failures = path(victim).failures;
    const bool is_silent = harm != Harm::reset && harm != Harm::half_open;
    for (Probe* end : world_.server_ends(victim)) {
      end->delay(harm != Harm::reset && harm != Harm::replies_delayed);
    }
    for (Probe* end : world_.client_ends(victim)) {
      is_silent ? end->delay(harm != Harm::calls_delayed) : end->sever();
    }
    if (is_silent) {
      world_.network.unreachable_host = world_.host_of(victim);
    }
    // A short delay may end at any point: before the path fails, or while its calls are settled.
    if (harm > Harm::black_hole && random_.one_in(3)) {
      run_for(random_.below(8));
    } else {
      run_until("the path to fail", [&] { return path(victim).failures > failures; });
      ++tally_["failovers"];
      if (random_.one_in(4)) {
        // The other path then loses the questions, their answers or the resends.
        tick(true);
        std::ranges::for_each(world_.client_ends(1 - victim), &Probe::sever);
      }
      run_for(random_.between(1, 6));
    }
    heal(harm == Harm::black_hole);
  }

  void heal(bool loses_all) {
    world_.network.unreachable_host.reset();
    for (const MemoryFabric* side : {&world_.server_fabric, &world_.client_fabric}) {
      for (Probe* end : side->probes()) {
        if (end->is_delayed()) {
          loses_all ? end->sever() : end->delay(false);
        }
      }
    }
  }

  Scheduler& scheduler_;
  Random& random_;
  TwoPaths world_;
  /// More than the credits of one path, and at times of both.
  std::array<Lane, 20> lanes_;
  std::vector<Runs> runs_;
  std::list<Slow> slow_;
  Tally tally_;
  bool loading_ = true;
  bool failed_ = false;
};

Tally run_failovers(uint64_t seed, uint32_t rounds) {
  BOOST_TEST_CHECKPOINT("replay with RDMARPC_SEED=" << seed);
  Scheduler scheduler(seed);
  Tally tally = Failover(scheduler, seed).run(rounds);
  const std::string violations = scheduler.take_violations();
  BOOST_TEST(violations.empty(), "replay with RDMARPC_SEED=" << seed << "\n" << violations);
  return tally;
}

BOOST_FIXTURE_TEST_SUITE(failover, Quiet)

BOOST_AUTO_TEST_CASE(every_call_runs_once_and_no_late_write_wins) {
  const uint64_t only = from_environment("RDMARPC_SEED", 0);
  // Three take in every kind of device.
  const uint64_t last = only != 0 ? only : from_environment("RDMARPC_FAILOVER_SEEDS", 3);
  for (uint64_t seed = std::max<uint64_t>(only, 1); seed <= last; ++seed) {
    Tally tally = run_failovers(seed, 270);
    BOOST_TEST(tally["failovers"] >= 200U);
    // A run is worth something only if it reaches the hard places.
    for (const char* name : {"calls", "resends", "replayed_replies", "resends_on_another_shard",
                             "resends_from_another_address", "late_calls", "late_replies",
                             "read_chunks", "write_chunks"}) {
      BOOST_TEST_MESSAGE(name << " " << tally[name]);
      BOOST_TEST(tally[name] != 0U, "seed " << seed << " had no " << name);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_seed_replays_its_run) {
  BOOST_TEST((run_failovers(1, 24) == run_failovers(1, 24)));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace
}  // namespace rdmarpc::sim

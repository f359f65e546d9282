// Several clients open, lock and change files while replies are lost, requests are repeated and
// connections break, and every answer is compared with a model. The server has its real threads,
// so a seed repeats the steps and faults, but not their timing.
#include <fmt/core.h>

#include <future>

#include "tests/programs/nfs4/model.h"
#include "tests/programs/nfs4/served.h"
#include "tests/support/seeded.h"
#include "tests/xprt/fabric/memory/scheduler.h"

namespace rdmarpc::nfs4::test {
namespace {

using Hold = FileModel::Hold;

constexpr uint32_t client_count = 3;
constexpr uint32_t owners_of_a_client = 2;
constexpr uint32_t slot_count = 3;
constexpr uint32_t file_count = 2;

/// How often each outcome and fault has been seen, to show that the schedules reach them all.
using Tally = std::map<std::string, size_t>;

class Simulation {
 public:
  Simulation(Served& served, uint64_t seed, Tally& tally)
      : served_(served), random_(seed), tally_(tally), is_local_(seed % 4 == 0) {
    for (uint32_t index = 0; index < client_count; ++index) {
      actors_.push_back({&served.client({.owner = fmt::format("{} of {}", index, seed)})});
    }
    Nfs4& nfs = *actors_[0].nfs;
    const Handle top = nfs.make_directory(nfs.find(is_local_ ? served.exported.string() : ram_disk),
                                          std::to_string(seed));
    directory_ = nfs.make_directory(top, "names");
    for (uint32_t index = 0; index < file_count; ++index) {
      handles_.at(index) = nfs.create(top, std::to_string(index));
    }
  }

  void step() {
    owner_ = random_.below(size_t{client_count} * owners_of_a_client);
    file_ = random_.below(file_count);
    const bool is_open = model().opens.contains(owner_);
    using Step = void (Simulation::*)();
    const Step any =
        random_.pick({&Simulation::open, &Simulation::change_names, &Simulation::append,
                      &Simulation::test_lock, &Simulation::repeat_old_request});
    const Step with_open =
        random_.pick({&Simulation::lock, &Simulation::lock, &Simulation::lock, &Simulation::unlock,
                      &Simulation::downgrade, &Simulation::close});
    if (random_.one_in(100)) {
      restart_client();
    } else if (is_local_ && random_.one_in(100)) {
      restart_server();
    } else if (random_.one_in(30)) {
      race_for_lock();
    } else if (is_open) {
      (this->*(random_.one_in(2) ? any : with_open))();
    } else {
      (this->*(random_.one_in(2) ? any : &Simulation::open))();
    }
  }

  /// Compares all state with the model's, and then ends the clients.
  void finish() {
    Nfs4& nfs = *actors_[0].nfs;
    settle_all();
    for (size_t index = 0; index < actors_.size(); ++index) {
      size_t opens = 0;
      for (const FileModel& file : files_) {
        opens += std::ranges::count(
            file.opens, index, [](const auto& item) { return item.first / owners_of_a_client; });
      }
      const nfs::ClientEntry entry = served_.entry_of(actors_[index].nfs->options.owner);
      BOOST_REQUIRE_EQUAL(entry.opens, opens);
      if (index != 0) {
        served_.version4->expire(entry.number);
      }
    }
    ++nfs.options.verifier;
    nfs.start();
    BOOST_REQUIRE(std::ranges::equal(nfs.list(directory_), names_.names));
    for (file_ = 0; file_ < file_count; ++file_) {
      // Nothing is left of the clients that could stand in the way.
      const Opened open = nfs.open(handle(), opening("", share_both, share_both));
      nfs.lock(handle(), locking(open.stateid));
      BOOST_REQUIRE_EQUAL(nfs.read(open), model().content);
    }
    served_.version4->expire(served_.entry_of(nfs.options.owner).number);
    served_.clients.clear();
  }

 private:
  struct Exchange {
    Request request;
    /// It is empty if the client did not ask the server to keep the reply.
    std::optional<Data> reply;
  };

  struct SlotHistory {
    std::optional<Exchange> last{};
    std::optional<Request> before_last{};
    /// The client has not had the last reply, so it repeats the request before it goes on.
    bool is_unanswered = false;
  };

  struct Actor {
    Nfs4* nfs = nullptr;
    std::array<SlotHistory, slot_count> slots{};
  };

  Actor& actor() { return actors_.at(owner_ / owners_of_a_client); }
  FileModel& model() { return files_.at(file_); }
  FileModel::Open& own() { return model().opens.at(owner_); }
  const Handle& handle() const { return handles_.at(file_); }
  // Clients use the same names for their owners, which must keep them apart all the same.
  std::string owner_name() const { return std::to_string(owner_ % owners_of_a_client); }

  void reconnect(Nfs4& nfs) { nfs.connect(random_.one_in(2) ? served_.rdma_url : served_.tcp_url); }

  /// An earlier copy of some request may still hold the slot.
  static Reply deliver(const Nfs4& nfs, const Request& request) {
    std::optional<Reply> reply;
    BOOST_REQUIRE(eventually([&] {
      reply = nfs.send(request);
      return reply->entries.at(0).status != Stat::delay;
    }));
    return *reply;
  }

  static void replay(const Nfs4& nfs, const Exchange& earlier) {
    const Reply again = deliver(nfs, earlier.request);
    BOOST_REQUIRE_MESSAGE(
        earlier.reply ? again.stream == earlier.reply : again.status == Stat::retry_uncached_rep,
        "a replay has got " << again.status);
  }

  static void settle(const Nfs4& nfs, SlotHistory& slot) {
    if (std::exchange(slot.is_unanswered, false)) {
      replay(nfs, slot.last.value());
    }
  }

  void settle_all() {
    for (Actor& each : actors_) {
      for (SlotHistory& slot : each.slots) {
        settle(*each.nfs, slot);
      }
    }
  }

  /// Has the operations run once, whatever happens on the way. If their reply is lost, the model
  /// learns of it now, and the client only after other steps.
  Reply perform(const char* what, const Request& operations, Stat expected) {
    Nfs4& nfs = *actor().nfs;
    const uint32_t number = random_.below(slot_count);
    SlotHistory& slot = actor().slots.at(number);
    settle(nfs, slot);
    const uint32_t fault = random_.below(16);
    const bool cache_this = fault < 3 || !random_.one_in(4);
    const Request request = nfs.sequenced(operations, number, cache_this);
    if (fault < 2) {
      // This copy may be lost, may have run, or may run beside the next.
      nfs.post(request);
      if (fault == 0) {
        reconnect(nfs);
      }
      ++tally_[fault == 0 ? "broken connection" : "duplicate"];
    }
    Reply reply = deliver(nfs, request);
    BOOST_REQUIRE_MESSAGE(reply.status == expected,
                          what << " has got " << reply.status << " in place of " << expected);
    ++tally_[fmt::format("{} {}", what, failed(expected) ? "refused" : "done")];
    slot.before_last = slot.last ? std::optional(slot.last->request) : std::nullopt;
    slot.last = {request, cache_this ? std::optional(reply.stream) : std::nullopt};
    if (fault == 2) {
      slot.is_unanswered = true;
      reconnect(nfs);
      ++tally_["lost reply"];
    }
    return reply;
  }

  void repeat_old_request() {
    const SlotHistory& slot = actor().slots.at(random_.below(slot_count));
    if (slot.before_last) {
      BOOST_REQUIRE_EQUAL(deliver(*actor().nfs, *slot.before_last).status, Stat::seq_misordered);
      replay(*actor().nfs, slot.last.value());
      ++tally_["late copy"];
    }
  }

  /// An operation that ran twice would have moved its stateid on twice.
  static void advance(Stateid& known, const Stateid& given) {
    BOOST_REQUIRE_EQUAL(given.sequence, known.sequence + 1);
    BOOST_REQUIRE(known.sequence == 0 || given.number == known.number);
    known = given;
  }

  void change_names() {
    const std::string name = std::to_string(random_.below(4));
    const std::string other = std::to_string(random_.below(4));
    Request request = at(directory_);
    if (const uint32_t kind = random_.below(4); kind < 2) {
      perform("CREATE", request.add(op::create, {.type = FileType::fifo, .name = name}),
              names_.create(name));
    } else if (kind == 2) {
      perform("REMOVE", request.add(op::remove, name), names_.remove(name));
    } else {
      perform("RENAME", request.add(op::savefh).add(op::rename, {name, other}),
              names_.rename(name, other));
    }
  }

  // A second run would fail at the VERIFY.
  void append() {
    std::string& content = model().content;
    const std::string data = fmt::format("{},", random_.below(100));
    const bool has_open = model().opens.contains(owner_);
    const Stat expected = !has_open                           ? model().may_write_without_open()
                          : (own().access & share_write) != 0 ? Stat::ok
                                                              : Stat::openmode;
    const Stateid stateid = has_open ? own().stateid : anonymous_stateid;
    // The data is not Bulk, so that a copy on a broken connection needs no memory of its own.
    const Data write = encoded(stateid, uint64_t{content.size()}, Stable::unstable, data);
    perform("WRITE",
            at(handle())
                .add(op::verify, attributes({Attribute::size}, uint64_t{content.size()}))
                .add_raw(op::write.number, write),
            expected);
    content += failed(expected) ? "" : data;
  }

  void open() {
    const uint32_t access = random_.pick({share_read, share_write, share_both, share_both});
    const uint32_t deny = random_.one_in(4) ? random_.between(1, 3) : 0;
    const Reply reply =
        perform("OPEN", at(handle()).add(op::open, opening("", access, deny, owner_name())),
                model().may_open(owner_, access, deny));
    if (!failed(reply.status)) {
      FileModel::Open& open = model().opens[owner_];
      open.access |= access;
      open.deny |= deny;
      advance(open.stateid, reply(op::open).stateid);
    }
  }

  void downgrade() {
    const DowngradeArguments weaker{own().stateid, 0, own().access, own().deny & random_.below(4)};
    const Reply reply =
        perform("OPEN_DOWNGRADE", at(handle()).add(op::open_downgrade, weaker), Stat::ok);
    own().deny = weaker.deny;
    advance(own().stateid, reply(op::open_downgrade));
  }

  void close() {
    perform("CLOSE", at(handle()).add(op::close, {0, own().stateid}), Stat::ok);
    model().opens.erase(owner_);
  }

  struct Range {
    Hold hold = Hold::none;
    uint32_t first = 0;
    uint32_t count = 0;

    LockType type() const { return hold == Hold::shared ? LockType::read : LockType::write; }
  };

  Range any_range() {
    const uint32_t first = random_.below(FileModel::locked_bytes);
    return {random_.pick({Hold::shared, Hold::exclusive}), first,
            random_.between(1, FileModel::locked_bytes - first)};
  }

  Request lock_request(const Range& range, bool reclaim = false) {
    const bool is_new = own().lock_stateid.sequence == 0;
    return at(handle()).add(op::lock, {range.type(),
                                       reclaim,
                                       range.first,
                                       range.count,
                                       is_new,
                                       is_new ? own().stateid : own().lock_stateid,
                                       {0, {owner_name()}}});
  }

  void note_lock(const Range& range, const Stateid& given) {
    std::fill_n(own().holds.begin() + range.first, range.count, range.hold);
    advance(own().lock_stateid, given);
  }

  Stat lock_outcome(const Range& range) {
    const uint32_t needed = range.hold == Hold::shared ? share_read : share_write;
    return (own().access & needed) == 0
               ? Stat::openmode
               : model().may_lock(owner_, range.hold, range.first, range.count);
  }

  void lock() {
    const Range range = any_range();
    const Reply reply = perform("LOCK", lock_request(range), lock_outcome(range));
    if (!failed(reply.status)) {
      note_lock(range, reply(op::lock).stateid);
    }
  }

  void unlock() {
    if (own().lock_stateid.sequence != 0) {
      const Range range = any_range();
      const UnlockArguments arguments{range.type(), 0, own().lock_stateid, range.first,
                                      range.count};
      const Reply reply = perform("LOCKU", at(handle()).add(op::locku, arguments), Stat::ok);
      note_lock({Hold::none, range.first, range.count}, reply(op::locku));
    }
  }

  void test_lock() {
    const Range range = any_range();
    perform(
        "LOCKT",
        at(handle()).add(op::lockt, {range.type(), range.first, range.count, {0, {owner_name()}}}),
        model().may_lock(owner_, range.hold, range.first, range.count));
  }

  /// All owners who could have a byte alone ask at once, and exactly one of them gets it.
  void race_for_lock() {
    const Range range{Hold::exclusive, random_.below(FileModel::locked_bytes), 1};
    std::map<size_t, std::future<Reply>> racers;
    for (const auto& [owner, open] : model().opens) {
      owner_ = owner;
      if (lock_outcome(range) == Stat::ok) {
        Nfs4& nfs = *actor().nfs;
        const uint32_t slot = slot_count + owner % owners_of_a_client;
        racers[owner] = std::async(std::launch::async,
                                   [&nfs, request = nfs.sequenced(lock_request(range), slot)] {
                                     return nfs.send(request);
                                   });
      }
    }
    size_t winners = 0;
    for (auto& [owner, racer] : racers) {
      if (const Reply reply = racer.get(); reply.status != Stat::denied) {
        owner_ = owner;
        note_lock(range, reply(op::lock).stateid);
        ++winners;
      }
    }
    BOOST_REQUIRE_EQUAL(winners, racers.empty() ? 0U : 1U);
    tally_["race"] += racers.size() > 1 ? 1 : 0;
  }

  void restart_client() {
    const size_t index = owner_ / owners_of_a_client;
    Nfs4& nfs = *actor().nfs;
    ++nfs.options.verifier;
    reconnect(nfs);
    nfs.start();
    actor().slots = {};
    for (FileModel& file : files_) {
      std::erase_if(file.opens,
                    [&](const auto& item) { return item.first / owners_of_a_client == index; });
    }
    ++tally_["client restart"];
  }

  void reclaim() {
    Nfs4& nfs = *actor().nfs;
    own().stateid = nfs.open(handle(), reclaiming(own().access, own().deny, owner_name())).stateid;
    own().lock_stateid = {};
    for (uint32_t at = 0; at < FileModel::locked_bytes; ++at) {
      if (const Range range{own().holds.at(at), at, 1}; range.hold != Hold::none) {
        note_lock(range, nfs.run(lock_request(range, true))(op::lock).stateid);
      }
    }
  }

  void restart_server() {
    served_.crash();
    for (Actor& each : actors_) {
      each.nfs->establish();
      each.slots = {};
    }
    for (file_ = 0; file_ < file_count; ++file_) {
      for (const auto& [owner, open] : model().opens) {
        owner_ = owner;
        reclaim();
      }
    }
    for (const Actor& each : actors_) {
      each.nfs->complete_reclaim();
    }
    BOOST_REQUIRE(eventually(
        [&] { return actors_[0].nfs->status(at(handles_[0]).add(op::lockt)) != Stat::grace; }));
    ++tally_["server restart"];
  }

  Served& served_;
  sim::Random random_;
  Tally& tally_;
  /// Only a local directory outlasts a restart.
  const bool is_local_;
  std::vector<Actor> actors_;
  Handle directory_;
  DirectoryModel names_;
  std::array<Handle, file_count> handles_;
  std::array<FileModel, file_count> files_;
  /// The step in progress is this owner's, on this file.
  size_t owner_ = 0;
  size_t file_ = 0;
};

}  // namespace

BOOST_FIXTURE_TEST_CASE(simulation, Served) {
  const uint64_t chosen = sim::from_environment("RDMARPC_SEED", 0);
  const uint64_t first = std::max<uint64_t>(chosen, 1);
  const uint64_t count = chosen != 0 ? 1 : sim::from_environment("RDMARPC_NFS4_SCHEDULES", 16);
  Tally tally;
  for (uint64_t seed = first; seed < first + count; ++seed) {
    BOOST_TEST_INFO_SCOPE("RDMARPC_SEED=" << seed);
    restart();
    Simulation schedule(*this, seed, tally);
    for (int step = 0; step < 300; ++step) {
      BOOST_TEST_INFO_SCOPE("step " << step);
      schedule.step();
    }
    schedule.finish();
  }
  for (const char* due : {"broken connection", "duplicate", "lost reply", "late copy", "race",
                          "client restart", "server restart", "OPEN refused", "LOCK refused",
                          "LOCK done", "WRITE refused", "CREATE refused", "RENAME done"}) {
    BOOST_TEST((count < 16 || tally[due] != 0), due);
  }
}

}  // namespace rdmarpc::nfs4::test

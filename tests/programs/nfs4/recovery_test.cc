// Leases, and what clients may reclaim after a restart (RFC 8881 8.3 and 8.4).
#include <fcntl.h>

#include "base/fd.h"
#include "fs/state/client_records.h"
#include "rdmarpc/lock_manager.h"
#include "tests/programs/nfs4/served.h"

namespace rdmarpc::nfs4::test {
namespace {

using TestClock = std::chrono::steady_clock;

struct WithFile : Served {
  WithFile() { nfs3::test::write_file(exported / "file", "content"); }

  void restart_with_short_leases() {
    options.grace_period = 1s;
    restart();
    options.grace_period = 1h;
  }

  /// Waits for the end of the grace period. On a loaded machine a short lease can run out before
  /// the first open, and the client then starts again.
  Opened open_as_newcomer(Nfs4& nfs, const OpenArguments& arguments = opening()) const {
    std::optional<Opened> open;
    bool has_session = false;
    BOOST_REQUIRE(eventually([&] {
      try {
        if (!has_session) {
          nfs.establish().once(Request().add(op::reclaim_complete, false));
        }
        const Handle file = nfs.find((exported / "file").string());
        open = nfs.open(file, arguments);
      } catch (const Refused& refused) {
        BOOST_REQUIRE(refused.status == Stat::badsession ||
                      refused.status == Stat::stale_clientid || refused.status == Stat::grace);
        has_session = refused.status == Stat::grace;
      }
      return open.has_value();
    }));
    return *open;
  }

  /// The server has looked at every lease when this returns.
  void have_leases_checked() {
    Nfs4& passer = connected({.owner = "passer"});
    open_as_newcomer(passer, opening("", share_read));
    BOOST_REQUIRE(version4->expire(entry_of("passer").number));
  }

  static Stat try_lock(Nfs4& nfs, const Opened& open, bool reclaim = false) {
    LockArguments arguments = locking(open.stateid);
    arguments.reclaim = reclaim;
    return nfs.status(at(open.file).add(op::lock, arguments));
  }

  static Stat try_reclaim(Nfs4& nfs, const Opened& open) {
    return nfs.establish().status(at(open.file).add(op::open, reclaiming()));
  }

  /// Gives the open through which the client has locked the whole file.
  Opened lock_file(Nfs4& nfs) const {
    Opened open = open_as_newcomer(nfs);
    BOOST_REQUIRE_EQUAL(try_lock(nfs, open), Stat::ok);
    return open;
  }

  static Opened reclaim_lock(Nfs4& nfs, const Opened& earlier) {
    Opened open = nfs.establish().open(earlier.file, reclaiming());
    BOOST_REQUIRE_EQUAL(try_lock(nfs, open, true), Stat::ok);
    return open;
  }

  Nfs4& holder = connected({.owner = "holder"});
  Nfs4& other = connected({.owner = "other"});
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(leases, WithFile)

BOOST_AUTO_TEST_CASE(an_expired_client_keeps_its_state_until_a_lock_conflicts) {
  restart_with_short_leases();
  const Opened held = lock_file(holder);
  BOOST_TEST(holder.get<uint32_t>(held.file, Attribute::lease_time) == 1U);
  Nfs4& idle = connected({.owner = "idle"});
  idle.close(open_as_newcomer(idle));
  BOOST_REQUIRE(eventually([&] { return version4->clients().size() == 1; }));
  BOOST_TEST(idle.status({}) == Stat::badsession);
  have_leases_checked();
  const Opened wanted = open_as_newcomer(other);
  BOOST_TEST(entry_of("holder").is_expired);

  const TestClock::time_point renewed_at = TestClock::now();
  holder.write(held, "still mine");
  BOOST_TEST(eventually([&] { return try_lock(other, wanted) == Stat::ok; }));
  BOOST_TEST((TestClock::now() - renewed_at >= 1s));
  // Its record has gone before the lock was granted, so not even a crash brings the lock back.
  const Stat afterwards = holder.status({});
  crash();
  BOOST_TEST(afterwards == Stat::badsession);
  BOOST_TEST(try_reclaim(holder, held) == Stat::no_grace);
  reclaim_lock(other, wanted);
}

BOOST_AUTO_TEST_CASE(an_expired_lock_gives_way_to_a_local_process_that_waits) {
  restart_with_short_leases();
  const TestClock::time_point began_at = TestClock::now();
  lock_file(holder);
  const Fd local(::open((exported / "file").c_str(), O_RDWR | O_CLOEXEC));
  struct flock all{.l_type = F_WRLCK, .l_whence = SEEK_SET};
  BOOST_TEST(::fcntl(local.get(), F_OFD_SETLKW, &all) == 0);
  BOOST_TEST((TestClock::now() - began_at >= 1s));
  BOOST_TEST(holder.status({}) == Stat::badsession);
}

BOOST_AUTO_TEST_CASE(an_expired_denial_gives_way_to_an_open) {
  restart_with_short_leases();
  const Opened reader = open_as_newcomer(other, opening("", share_read));
  open_as_newcomer(holder, opening("", share_read, share_write));
  BOOST_REQUIRE(eventually([&] { return entry_of("holder").is_expired; }));
  BOOST_TEST(other.status(at(reader.file).add(op::open, opening())) == Stat::ok);
  BOOST_TEST(holder.status({}) == Stat::badsession);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(restarts, WithFile)

BOOST_AUTO_TEST_CASE(the_grace_period_ends_as_soon_as_all_have_reclaimed) {
  const Opened held = lock_file(holder);
  Nfs4& reader = connected({.owner = "reader"});
  open_as_newcomer(reader);
  crash();
  BOOST_TEST(holder.status({}) == Stat::badsession);
  BOOST_TEST(holder.send(holder.create_session(2)).status == Stat::stale_clientid);
  BOOST_TEST(try_reclaim(other, held) == Stat::no_grace);
  other.complete_reclaim();

  const Opened again = reclaim_lock(holder, held);
  BOOST_TEST(holder.status(at(held.file).add(op::read, {held.stateid})) == Stat::bad_stateid);
  BOOST_TEST(holder.read(again) == "content");
  holder.complete_reclaim();
  BOOST_TEST(holder.status(Request().add(op::reclaim_complete, false)) == Stat::complete_already);
  BOOST_TEST(try_reclaim(holder, held) == Stat::no_grace);
  const Request open = at(held.file).add(op::open, opening());
  BOOST_TEST(other.status(open) == Stat::grace);
  BOOST_TEST(other.status(at(held.file).add(op::read)) == Stat::grace);
  BOOST_TEST(other.status(at(held.file).add(op::lockt)) == Stat::grace);

  reader.start();
  BOOST_REQUIRE(eventually([&] { return other.status(open) == Stat::ok; }));
  BOOST_TEST(try_lock(other, other.open(held.file, opening())) == Stat::denied);
}

BOOST_AUTO_TEST_CASE(a_client_must_end_its_reclaims_before_it_opens) {
  const Request open = at_path(ram_disk).add(op::open, opening("f"));
  BOOST_TEST(holder.establish().status(open) == Stat::grace);
  holder.complete_reclaim();
  BOOST_TEST(holder.status(open) == Stat::ok);
}

BOOST_AUTO_TEST_CASE(nobody_waits_for_a_client_that_held_nothing_or_has_restarted) {
  holder.close(open_as_newcomer(holder));
  restart();
  BOOST_TEST(other.start().status(at_path(ram_disk).add(op::open, opening("f"))) == Stat::ok);
  const Opened held = lock_file(holder);
  crash();
  ++holder.options.verifier;
  BOOST_TEST(try_reclaim(holder, held) == Stat::no_grace);
  other.start();
  lock_file(other);
}

BOOST_AUTO_TEST_CASE(a_lock_survives_restarts_in_a_row) {
  const Opened held = lock_file(holder);
  open_as_newcomer(other);
  // The server ends before any reclaim, after some, after all, and once in good order.
  crash();
  crash();
  reclaim_lock(holder, held);
  holder.complete_reclaim();
  crash();
  reclaim_lock(holder, held);
  holder.complete_reclaim();
  BOOST_TEST(try_lock(other, open_as_newcomer(other)) == Stat::denied);
  restart();
  reclaim_lock(holder, held);
  holder.complete_reclaim();
  BOOST_TEST(try_lock(other, open_as_newcomer(other)) == Stat::denied);
}

BOOST_AUTO_TEST_CASE(a_client_that_missed_a_grace_period_cannot_reclaim_in_the_next) {
  const Opened held = lock_file(holder);
  restart_with_short_leases();
  lock_file(other);
  crash();
  BOOST_TEST(try_reclaim(holder, held) == Stat::no_grace);
  reclaim_lock(other, held);
}

BOOST_AUTO_TEST_CASE(a_client_that_the_operator_ended_cannot_reclaim) {
  const Opened held = lock_file(holder);
  open_as_newcomer(other);
  version4->expire(entry_of("holder").number);
  crash();
  BOOST_TEST(try_reclaim(holder, held) == Stat::no_grace);
}

BOOST_AUTO_TEST_CASE(a_reclaim_of_what_another_has_reclaimed_is_a_conflict) {
  const Opened held = lock_file(holder);
  open_as_newcomer(other);
  crash();
  reclaim_lock(holder, held);
  BOOST_TEST(other.establish().status(at(held.file).add(
                 op::open, reclaiming(share_read, share_write))) == Stat::reclaim_conflict);
  BOOST_TEST(try_lock(other, other.open(held.file, reclaiming()), true) == Stat::reclaim_conflict);
}

BOOST_AUTO_TEST_CASE(the_countdown_waits_until_earlier_clients_can_reclaim) {
  const auto is_counting = [&] {
    const nfs::LockManager not_offered(*service, *server, {state, options.grace_period});
    return not_offered.report(std::nullopt, 0).grace_left < options.grace_period;
  };
  const auto check_once = [&] {
    connected({.owner = "passer"}).establish();
    BOOST_REQUIRE(version4->expire(entry_of("passer").number));
  };
  lock_file(holder);
  crash();
  BOOST_TEST(!is_counting());
  check_once();
  BOOST_TEST(eventually(is_counting));

  const Address host = Address::parse("127.0.0.9").value();
  fs::ClientRecords(outside).add({"nlm", "host", host, host});
  std::filesystem::copy(outside / "clients", state / "clients");
  crash();
  check_once();
  BOOST_TEST(!is_counting(), "no lock manager is on offer");
}

BOOST_AUTO_TEST_CASE(the_write_verifier_changes_and_handles_stay) {
  const Handle file = holder.start().find((exported / "file").string());
  const uint64_t before = holder.run(at(file).add(op::commit))(op::commit);
  const Handle pseudo = holder.find(base.string());
  restart();
  BOOST_TEST(holder.start().run(at(file).add(op::commit))(op::commit) != before);
  BOOST_TEST((holder.find(holder.find(pseudo, "exported"), "file") == file));
}

BOOST_AUTO_TEST_CASE(without_its_records_the_server_turns_new_clients_to_version_3) {
  holder.start();
  version4.reset();
  BOOST_TEST(holder.once({}).status == Stat::delay);
  nfs::Service second({.state_directory = state});
  nfs3::test::write_file(outside / "file", "");
  const nfs::Version4 hindered(second, *server, {.state_directory = outside / "file"});
  BOOST_TEST(hindered.obstacle().find(outside / "file") != std::string::npos, hindered.obstacle());
  BOOST_TEST(other.send(other.exchange_id()).status == Stat::minor_vers_mismatch);
  BOOST_TEST(holder.once({}).status == Stat::delay);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs4::test

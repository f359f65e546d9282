// What a client is told at and past each bound on its state.
#include "tests/programs/nfs4/bare_server.h"
#include "tests/support/seeded.h"

namespace rdmarpc::nfs4::test {
namespace {

struct WithSmallLimits : sim::Quiet, BareServer {
  WithSmallLimits()
      : BareServer({.lock_owners = 3,
                    .lock_owners_for_client = 2,
                    .delegations = 3,
                    .delegations_for_client = 2}) {
    for (Nfs4* nfs : {&one, &two}) {
      nfs->options.on_callback = [](const CallbackArguments& /*callback*/) { return Stat::ok; };
      nfs->connect(url).start();
    }
  }

  Nfs4 one{{.owner = "one"}};
  Nfs4 two{{.owner = "two"}};
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(limits, Served)

BOOST_AUTO_TEST_CASE(a_client_has_at_most_16_sessions) {
  Nfs4& nfs = client();
  for (int count = 1; count < 16; ++count) {
    nfs.establish();
  }
  const Request one_more = nfs.create_session(nfs.session.sequence + 1);
  BOOST_TEST(nfs.send(one_more).status == Stat::nospc);
  nfs.send(Request().add(op::destroy_session, nfs.session.session)).check();
  BOOST_TEST(nfs.send(one_more).status == Stat::ok);
}

BOOST_AUTO_TEST_CASE(a_host_has_bounded_slots_and_clients_and_leaves_others_theirs) {
  Nfs4& nfs = connected().connect(tcp_url);
  nfs.options.fore.slots = 256;
  size_t slots = 0;
  for (int number = 0; number < 1024; ++number) {
    nfs.options.owner = std::to_string(number);
    const ExchangeResults given = nfs.send(nfs.exchange_id())(op::exchange_id);
    nfs.client_id = given.client_id;
    const Reply reply = nfs.send(nfs.create_session(given.sequence));
    BOOST_REQUIRE_EQUAL(reply.status, slots < 8192 ? Stat::ok : Stat::nospc);
    slots += failed(reply.status) ? 0 : reply(op::create_session).fore.slots;
  }
  BOOST_TEST(slots == 8192U);
  nfs.options.owner = "one more";
  BOOST_TEST(nfs.send(nfs.exchange_id()).status == Stat::delay);
  nfs.options.rpc.source = Address::parse("127.0.0.9");
  BOOST_TEST(nfs.connect(tcp_url).start().session.fore.slots == 256U);
}

BOOST_AUTO_TEST_CASE(a_host_has_at_most_256_clients_with_state) {
  // Each record is flushed, which is quick only in memory.
  const Scratch in_memory("/dev/shm");
  options.state_directory = in_memory.state;
  restart();
  Nfs4& nfs = connected();
  for (int number = 0; number <= 256; ++number) {
    nfs.options.owner = std::to_string(number);
    BOOST_REQUIRE_EQUAL(nfs.start().status(at_path(ram_disk).add(op::open, opening("f"))),
                        number < 256 ? Stat::ok : Stat::nospc);
  }
  version4->expire(entry_of("0").number);
  BOOST_TEST(nfs.status(at_path(ram_disk).add(op::open, opening("f"))) == Stat::ok);
  options.state_directory = state;
  restart();
}

BOOST_AUTO_TEST_CASE(a_client_whose_record_cannot_be_written_gets_nothing_to_reclaim) {
  Nfs4& nfs = client(with_callbacks());
  std::filesystem::create_directory(state / "clients/new");
  const Opened open = nfs.open(nfs.find(ram_disk), opening("f", share_read));
  BOOST_TEST((open.delegation.type == DelegationType::none));
  const Request lock = at(open.file).add(op::lock, locking(open.stateid, LockType::read));
  BOOST_TEST(nfs.status(lock) == Stat::serverfault);
  BOOST_TEST(nfs.status(at(open.file).add(op::open, opening("", share_read, share_write))) ==
             Stat::serverfault);
  std::filesystem::remove(state / "clients/new");
  BOOST_TEST(eventually([&] { return nfs.status(lock) == Stat::ok; }));
}

BOOST_FIXTURE_TEST_CASE(lock_owners_are_bounded_for_a_client_and_in_all, WithSmallLimits) {
  const Opened first = one.open(one.find(ram_disk), opening("f"));
  const Opened second = two.open(first.file, opening());
  const auto lock_as = [](Nfs4& nfs, const Opened& open, const std::string& owner) {
    return nfs.once(
        at(open.file).add(op::lock, locking(open.stateid, LockType::read, 0, 1, owner)));
  };
  lock_as(one, first, "a").check();
  const Stateid held = lock_as(one, first, "b")(op::lock).stateid;
  BOOST_TEST(lock_as(one, first, "c").status == Stat::serverfault);
  BOOST_TEST(lock_as(two, second, "a").status == Stat::ok);
  BOOST_TEST(lock_as(two, second, "b").status == Stat::serverfault);
  // An owner that has a stateid goes on as before.
  one.lock(first.file, {.offset = 9, .is_new_owner = false, .stateid = held});
  one.close(first);
  BOOST_TEST(lock_as(two, second, "b").status == Stat::ok);
}

BOOST_FIXTURE_TEST_CASE(past_the_bounds_on_delegations_an_open_gets_none, WithSmallLimits) {
  const Handle root = one.find(ram_disk);
  const auto open = [&](Nfs4& nfs, const std::string& name) {
    return nfs.open(root, opening(name, share_read));
  };
  const Opened first = open(one, "a");
  BOOST_TEST((open(one, "b").delegation.type == DelegationType::read));
  BOOST_TEST((open(one, "c").delegation.type == DelegationType::none));
  BOOST_TEST((open(two, "a").delegation.type == DelegationType::read));
  BOOST_TEST((open(two, "b").delegation.type == DelegationType::none));
  one.run(at(first.file).add(op::delegreturn, first.delegation.stateid));
  BOOST_TEST((open(two, "c").delegation.type == DelegationType::read));
}

BOOST_AUTO_TEST_CASE(opens_are_bounded_for_a_host_and_in_all) {
  fs::Clients records(outside, 1h);
  fs::ShareTable table({.shares_for_host = 2, .shares = 3});
  const auto owner_at = [&](const char* host, const std::string& name) {
    const Address address = Address::parse(host).value();
    return fs::LockOwner{records.enroll({"nfs4", name, address, address})};
  };
  const auto opens = [&](const char* host, const std::string& name) {
    const fs::LockStatus status =
        table.set({"file"}, {owner_at(host, name)}, {fs::Permission::read});
    BOOST_TEST((status == fs::LockStatus::granted || status == fs::LockStatus::no_resources));
    return status == fs::LockStatus::granted;
  };
  BOOST_TEST((opens("192.0.2.2", "a") && opens("192.0.2.2", "b") && !opens("192.0.2.2", "c")));
  BOOST_TEST((opens("192.0.2.3", "a") && !opens("192.0.2.3", "b")));
  BOOST_TEST(opens("192.0.2.2", "a"), "an owner may change the open that it has");
  table.erase({"file"}, owner_at("192.0.2.2", "a"));
  BOOST_TEST(opens("192.0.2.2", "c"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs4::test

#include "rdmarpc/error.h"
#include "tests/fs/state/support.h"

namespace rdmarpc::fs::test {
namespace {

struct WithRecords : WithTable {
  /// The client has no record if its claim has no client.
  Claim reclaim(const char* host) { return {{clients->find(client_id(host))}, true}; }
  void end_grace() {
    clients->start_grace(now);
    clients->expire(now + grace_period);
  }
  std::filesystem::path only_record() const {
    for (const auto& entry : std::filesystem::directory_iterator(state / "clients")) {
      if (entry.path().filename() != "start") {
        return entry;
      }
    }
    throw std::runtime_error("there is no record");
  }

  const Clients::Clock::time_point now = Clients::Clock::now();
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(records, WithRecords)

BOOST_AUTO_TEST_CASE(only_earlier_clients_get_locks_in_the_grace_period) {
  BOOST_TEST(!clients->in_grace());
  BOOST_TEST(lock(claim("192.0.2.2"), writing()) == LockStatus::granted);
  const uint32_t first_start = clients->start_number();
  restart();
  BOOST_TEST((clients->start_number() > first_start && clients->start_number() % 2 == 1));

  const Claim newcomer = claim("192.0.2.3");
  BOOST_TEST(lock(newcomer, writing()) == LockStatus::in_grace);
  BOOST_TEST(lock({newcomer.owner, true}, writing()) == LockStatus::no_grace);
  BOOST_TEST(lock(claim("192.0.2.2"), writing()) == LockStatus::in_grace);
  // Its time runs only once clients can find the server.
  clients->expire(now + 2 * grace_period);
  clients->start_grace(now);
  clients->expire(now + grace_period / 2);
  BOOST_TEST(lock(reclaim("192.0.2.2"), writing(0, 9)) == LockStatus::granted);

  end_grace();
  BOOST_TEST(lock(reclaim("192.0.2.2"), writing(0, 9)) == LockStatus::granted);
  BOOST_TEST(lock(reclaim("192.0.2.2"), writing(10, 19)) == LockStatus::no_grace);
  BOOST_TEST(lock(newcomer, writing()) == LockStatus::denied);
  BOOST_TEST(lock(newcomer, writing(10, 19)) == LockStatus::granted);
}

BOOST_AUTO_TEST_CASE(a_client_that_missed_a_whole_grace_period_cannot_reclaim_in_the_next) {
  lock(claim("192.0.2.2"), writing(0, 0));
  lock(claim("192.0.2.3"), writing(1, 1));
  restart();
  clients->start_grace(now);
  clients->expire(now + grace_period / 2);
  restart();
  BOOST_TEST(clients->list().size() == 2U);
  BOOST_TEST(lock(reclaim("192.0.2.3"), writing(1, 1)) == LockStatus::granted);
  end_grace();
  restart();
  BOOST_TEST(!reclaim("192.0.2.2").owner.client);
  BOOST_TEST(lock(reclaim("192.0.2.3"), writing(1, 1)) == LockStatus::granted);
}

BOOST_AUTO_TEST_CASE(a_record_lasts_while_its_client_holds_something) {
  lock(claim("192.0.2.2"), writing());
  claim("192.0.2.3");
  clients->expire(Clients::Clock::now());
  BOOST_TEST(clients->list().size() == 2U);
  clients->expire(Clients::Clock::now() + Clients::linger);
  restart();
  BOOST_TEST((clients->list() == std::vector{client_id("192.0.2.2")}));
}

BOOST_AUTO_TEST_CASE(ending_the_last_earlier_client_ends_the_grace_period) {
  claim("192.0.2.2");
  restart();
  const Claim late = reclaim("192.0.2.2");
  BOOST_TEST(clients->end(client_id("192.0.2.2").address) == 1U);
  BOOST_TEST(lock(late, writing()) == LockStatus::no_grace);
  clients->expire(now);
  BOOST_TEST(!clients->in_grace());
  restart();
  BOOST_TEST(!clients->in_grace());
}

BOOST_AUTO_TEST_CASE(the_format_stays_readable) {
  const ClientId id = client_id("2001:db8::2", std::string("a b\n\0", 5));
  const std::string line = "rdmarpc-client 1 nlm 2001:db8::2 192.0.2.1 6120620a00";
  clients->enroll(id);
  BOOST_TEST(nfs3::test::read_file(only_record()) == line + "\n");
  for (const char* ending : {"", "\r\n"}) {
    nfs3::test::write_file(only_record(), line + ending);
    restart();
    BOOST_TEST((clients->list() == std::vector{id}));
  }
  BOOST_TEST((from_record(to_record(client_id("192.0.2.2", ""))) == client_id("192.0.2.2", "")));
  for (const char* text : {"", "rdmarpc-client 2 nlm 2001:db8::2 192.0.2.1 6120620a00"}) {
    nfs3::test::write_file(only_record(), text);
    BOOST_CHECK_EXCEPTION(restart(), Error, [&](const Error& error) {
      return std::string(error.what()).starts_with(only_record().string() + " is damaged");
    });
  }
}

BOOST_AUTO_TEST_CASE(the_servers_name_is_made_once_and_its_format_stays_readable) {
  const std::filesystem::path file = state / "clients/server";
  const std::string id = clients->server_id();
  BOOST_TEST(id.size() == 32U);
  BOOST_TEST(nfs3::test::read_file(file) == "rdmarpc-server 1 " + id + "\n");
  BOOST_TEST(Clients(outside, grace_period).server_id() != id);
  restart();
  BOOST_TEST((clients->server_id() == id && !clients->in_grace()));
  nfs3::test::write_file(file, "rdmarpc-server 1 0123abcd\n");
  restart();
  BOOST_TEST(clients->server_id() == "0123abcd");
  for (const char* text : {"", "rdmarpc-server 1\n", "rdmarpc-server 2 0123abcd\n"}) {
    nfs3::test::write_file(file, text);
    restart();
    BOOST_CHECK_EXCEPTION(clients->server_id(), Error, [&](const Error& error) {
      return std::string(error.what()).starts_with(file.string() + " is damaged");
    });
  }
}

BOOST_AUTO_TEST_CASE(two_servers_do_not_share_records) {
  BOOST_CHECK_THROW(Clients(state, grace_period), Error);
}

BOOST_AUTO_TEST_CASE(a_client_without_a_record_on_disk_is_refused) {
  BOOST_TEST(!clients->enroll(client_id("192.0.2.2", std::string(Clients::max_name + 1, 'x'))));
  for (size_t i = 0; i < Clients::max_for_host; ++i) {
    BOOST_TEST(!!clients->enroll(client_id("192.0.2.2", std::to_string(i))));
  }
  BOOST_TEST(!clients->enroll(client_id("192.0.2.2")));
  BOOST_TEST(!!clients->enroll(client_id("192.0.2.20")));
  std::filesystem::create_directory(state / "clients/new");
  BOOST_TEST(!clients->enroll(client_id("192.0.2.3")));
  BOOST_TEST(!clients->find(client_id("192.0.2.3")));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::fs::test

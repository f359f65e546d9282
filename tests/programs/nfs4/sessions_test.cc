// Client ids, sessions and slots (RFC 8881 2.10).
#include <set>

#include "programs/nfs4/server/operation_counts.h"
#include "svc/inspection/inspector.h"
#include "tests/programs/nfs4/served.h"

namespace rdmarpc::nfs4::test {
namespace {

Request make_folder(const Handle& parent, const std::string& name) {
  return at(parent).add(op::create,
                        {.name = name, .attributes = attributes({Attribute::mode}, 0777U)});
}

Request in_slot(const Nfs4& nfs, uint32_t sequence, uint32_t slot = 0) {
  return Request().add(op::sequence, {nfs.session.session, sequence, slot, slot, true});
}

using Names = std::vector<std::string>;

}  // namespace

BOOST_FIXTURE_TEST_SUITE(sessions, Served)

BOOST_AUTO_TEST_CASE(files_can_be_made_and_read_on_each_transport_version_and_back_end) {
  for (const std::string& url : {rdma_url, tcp_url}) {
    for (const uint32_t minor_version : {1, 2}) {
      const std::string name = url.substr(0, 3) + std::to_string(minor_version);
      Nfs4& nfs = connected({.owner = name, .minor_version = minor_version}).connect(url).start();
      for (const std::string& path : both()) {
        const Handle root = nfs.find(path);
        const Handle file = nfs.create(root, name, "content");
        BOOST_TEST((nfs.find(root, name) == file));
        BOOST_TEST(nfs.read({file}) == "content");
      }
      BOOST_TEST(nfs3::test::read_file(exported / name) == "content");
      BOOST_TEST(entry_of(name).minor_version == minor_version);
    }
  }
}

BOOST_AUTO_TEST_CASE(other_minor_versions_and_their_operations_are_refused) {
  for (const uint32_t minor_version : {0, 3}) {
    const Nfs4& nfs = connected({.minor_version = minor_version});
    const Reply reply = nfs.send(nfs.exchange_id());
    BOOST_TEST((reply.status == Stat::minor_vers_mismatch && reply.entries.empty()));
  }
  Nfs4& nfs = client({.minor_version = 1});
  BOOST_TEST(nfs.status(at_path("/").add(op::seek)) == Stat::op_illegal);
  BOOST_TEST(nfs.status(Request().add_raw(2)) == Stat::op_illegal);
  BOOST_TEST(nfs.status(Request().add_raw(op::renew.number, encoded(nfs.client_id))) ==
             Stat::notsupp);
  BOOST_TEST(nfs.status(at_path("/").add_raw(op::lookup.number)) == Stat::badxdr);
}

BOOST_AUTO_TEST_CASE(a_compound_starts_with_its_only_sequence) {
  Nfs4& nfs = client();
  BOOST_TEST(nfs.send(at_path("/")).status == Stat::op_not_in_session);
  BOOST_TEST(nfs.send(nfs.exchange_id().add(op::putrootfh)).status == Stat::not_only_op);
  BOOST_TEST(nfs.status(in_slot(nfs, 1, 1)) == Stat::sequence_pos);
  BOOST_TEST(nfs.send(Request().add(op::sequence, {SessionId{}, 1})).status == Stat::badsession);
}

BOOST_AUTO_TEST_CASE(a_replay_gets_the_same_reply_and_does_not_run) {
  Nfs4& nfs = client();
  const Handle root = nfs.find(ram_disk);
  const Request request = nfs.sequenced(make_folder(root, "d").add(op::getfh), 1, true);
  const Reply first = nfs.send(request).check();
  nfs.run(at(root).add(op::remove, "d"));
  for (const std::string& url : {rdma_url, tcp_url}) {
    BOOST_TEST((nfs.connect(url).send(request).stream == first.stream));
  }
  BOOST_TEST(nfs.list(root).empty());
}

BOOST_AUTO_TEST_CASE(a_failure_is_replayed_too) {
  Nfs4& nfs = client();
  const Handle root = nfs.find(ram_disk);
  const Request request = nfs.sequenced(at(root).add(op::remove, "d"), 1, true);
  BOOST_TEST(nfs.send(request).status == Stat::noent);
  nfs.make_directory(root, "d");
  BOOST_TEST(nfs.send(request).status == Stat::noent);
  BOOST_TEST(nfs.list(root) == Names{"d"});
}

BOOST_AUTO_TEST_CASE(a_replay_of_an_uncached_request_does_not_run) {
  Nfs4& nfs = client();
  const Handle root = nfs.find(ram_disk);
  const Request request = nfs.sequenced(make_folder(root, "d"), 1, false);
  nfs.send(request).check();
  nfs.run(at(root).add(op::remove, "d"));
  const Reply again = nfs.send(request);
  BOOST_TEST(again.status == Stat::retry_uncached_rep);
  // RFC 8881 2.10.6.1.3 forbids the error on the SEQUENCE itself.
  BOOST_TEST(again.entries.size() == 2U);
  BOOST_TEST(nfs.list(root).empty());
}

BOOST_AUTO_TEST_CASE(another_request_or_user_with_the_same_number_is_a_false_retry) {
  Nfs4& nfs = client();
  const Handle root = nfs.find(ram_disk);
  const Request request = in_slot(nfs, 1, 1).add(make_folder(root, "d"));
  const Reply first = nfs.send(request).check();
  BOOST_TEST(nfs.send(in_slot(nfs, 1, 1).add(make_folder(root, "e"))).status ==
             Stat::seq_false_retry);
  BOOST_TEST(nfs.as(7, 7).send(request).status == Stat::seq_false_retry);
  BOOST_TEST((nfs.as(0, 0).send(request).stream == first.stream));
  BOOST_TEST(nfs.list(root) == Names{"d"});
}

BOOST_AUTO_TEST_CASE(a_misordered_request_leaves_the_slot_as_it_was) {
  const Nfs4& nfs = client();
  BOOST_TEST(nfs.send(in_slot(nfs, 0, 1)).status == Stat::seq_misordered);
  BOOST_TEST(nfs.send(in_slot(nfs, 2, 1)).status == Stat::seq_misordered);
  nfs.send(in_slot(nfs, 1, 1)).check();
  const Reply second = nfs.send(in_slot(nfs, 2, 1)).check();
  BOOST_TEST(nfs.send(in_slot(nfs, 1, 1)).status == Stat::seq_misordered);
  BOOST_TEST(nfs.send(in_slot(nfs, 4, 1)).status == Stat::seq_misordered);
  BOOST_TEST((nfs.send(in_slot(nfs, 2, 1)).stream == second.stream));
  BOOST_TEST(nfs.send(in_slot(nfs, 3, 1)).status == Stat::ok);
}

BOOST_AUTO_TEST_CASE(copies_that_race_on_several_connections_and_shards_run_once) {
  Nfs4& nfs = client();
  const Handle root = nfs.find(exported.string());
  std::vector<const Nfs4*> trunks;
  for (const std::string& url : {rdma_url, rdma_url, tcp_url, tcp_url}) {
    trunks.push_back(&connected().connect(url));
    trunks.back()->send(nfs.sequenced({})).check();
  }
  std::set<unsigned> shards;
  for (const auto& connection : svc::Inspector(*server).connections()) {
    shards.insert(connection.shard);
  }
  BOOST_REQUIRE_EQUAL(shards.size(), 2U);

  for (int round = 0; round < 20; ++round) {
    const Request request = nfs.sequenced(make_folder(root, std::to_string(round)), 1, true);
    Mailbox<Reply> replies;
    std::vector<std::jthread> senders;
    senders.reserve(trunks.size());
    for (const Nfs4* trunk : trunks) {
      senders.emplace_back([&, trunk] { replies.put(trunk->send(request)); });
    }
    senders.clear();
    const Reply kept = nfs.send(request).check();
    while (replies.size() != 0) {
      const Reply reply = replies.take();
      const bool met_a_busy_slot = reply.status == Stat::delay && reply.entries.size() == 1;
      BOOST_TEST((met_a_busy_slot || reply.stream == kept.stream), reply.status);
    }
  }
}

BOOST_AUTO_TEST_CASE(each_address_of_the_server_shows_the_same_server_and_client) {
  const Nfs4& nfs = client();
  const ExchangeResults here = nfs.send(nfs.exchange_id())(op::exchange_id);
  const Nfs4& trunk = connected().connect(server->listen("tcp://127.0.0.2:0").to_string());
  const ExchangeResults there = trunk.send(trunk.exchange_id())(op::exchange_id);
  BOOST_TEST((there.client_id == nfs.client_id && here.client_id == nfs.client_id));
  BOOST_TEST((there.flags & ExchangeResults::is_confirmed) != 0U);
  BOOST_TEST((!here.major_id.empty() && here.major_id == there.major_id &&
              here.minor_id == there.minor_id && here.scope == there.scope));
  restart();
  BOOST_TEST(nfs.send(nfs.exchange_id())(op::exchange_id).scope == here.scope);
}

BOOST_AUTO_TEST_CASE(create_session_is_replayed_and_ordered) {
  Nfs4& nfs = client();
  const uint32_t last = nfs.session.sequence;
  BOOST_TEST(
      (nfs.send(nfs.create_session(last))(op::create_session).session == nfs.session.session));
  BOOST_TEST(nfs.send(nfs.create_session(last + 2)).status == Stat::seq_misordered);
  BOOST_TEST(entry_of("client").sessions == 1U);
  ++nfs.client_id;
  BOOST_TEST(nfs.send(nfs.create_session(last + 1)).status == Stat::stale_clientid);
}

BOOST_AUTO_TEST_CASE(a_client_ends_only_once_it_has_no_session_and_no_state) {
  Nfs4& nfs = client();
  const Opened open = nfs.open(nfs.find(ram_disk), opening("f"));
  const Request destroy = Request().add(op::destroy_clientid, nfs.client_id);
  nfs.send(Request().add(op::destroy_session, nfs.session.session)).check();
  BOOST_TEST(nfs.status({}) == Stat::badsession);
  BOOST_TEST(nfs.send(destroy).status == Stat::clientid_busy);
  // State belongs to the client, so the next session has it.
  nfs.establish().close(open);
  BOOST_TEST(nfs.send(destroy).status == Stat::clientid_busy);
  nfs.send(Request().add(op::destroy_session, nfs.session.session)).check();
  BOOST_TEST(nfs.send(destroy).status == Stat::ok);
  BOOST_TEST(nfs.send(destroy).status == Stat::stale_clientid);
  BOOST_TEST(version4->clients().empty());
}

BOOST_AUTO_TEST_CASE(a_client_that_restarts_loses_its_state_once_it_is_confirmed) {
  Nfs4& before = client();
  const Opened open = before.open(before.find(ram_disk), opening("f", share_both, share_both));
  Nfs4& after = connected({.verifier = 2});
  after.send(after.exchange_id()).check();
  before.write(open, "still open");
  after.start();
  BOOST_TEST(before.status({}) == Stat::badsession);
  BOOST_TEST(after.status(at(open.file).add(op::read, {open.stateid})) == Stat::bad_stateid);
  BOOST_TEST(after.status(at(open.file).add(op::open, opening())) == Stat::ok);
}

BOOST_AUTO_TEST_CASE(a_namesake_on_another_host_or_of_another_user_ends_no_state) {
  Nfs4& first = client();
  const Opened open = first.open(first.find(ram_disk), opening("f"));
  Nfs4Options elsewhere{.verifier = 2};
  elsewhere.rpc.source = Address::parse("127.0.0.9");
  BOOST_TEST(client(elsewhere).client_id != first.client_id);
  const Nfs4& other_user = connected({.verifier = 3}).as(7, 7);
  BOOST_TEST(other_user.send(other_user.exchange_id()).status == Stat::clid_inuse);
  first.write(open, "still open");
}

BOOST_AUTO_TEST_CASE(a_request_past_the_terms_of_its_session_does_not_run) {
  Nfs4& nfs = client({.fore = {0, 1024, 2048, 512, 4, 2}});
  const Handle root = nfs.find(ram_disk);
  const Handle file = nfs.create(root, "f");
  BOOST_TEST(nfs.send(in_slot(nfs, 1, 1)).status == Stat::ok);
  BOOST_TEST(nfs.send(in_slot(nfs, 1, 2)).status == Stat::badslot);
  BOOST_TEST(nfs.status(make_folder(root, "d").add(op::getfh).add(op::getfh)) ==
             Stat::too_many_ops);
  const std::string data(1024, 'x');
  BOOST_TEST(nfs.status(at(file).add(op::write, {.data = {bytes(data)}})) == Stat::req_too_big);
  BOOST_TEST(nfs.list(root) == Names{"f"});
  BOOST_TEST(nfs.get<uint64_t>(file, Attribute::size) == 0U);
}

BOOST_AUTO_TEST_CASE(a_reply_stays_within_the_terms_of_its_session) {
  Nfs4& writer = client({.owner = "writer"});
  const Handle file = writer.create(writer.find(ram_disk), "f", std::string(8192, 'x'));
  writer.run(at(file).add(op::setxattr, {.name = "long", .value = std::string(3000, 'x')}));
  writer.run(at(file).add(op::setxattr, {.name = "short", .value = std::string(600, 'x')}));
  Nfs4& nfs = client({.fore = {0, 1024, 2048, 512, 4, 2}}).connect(tcp_url);
  BOOST_TEST(nfs.status(at(file).add(op::getxattr, "long")) == Stat::rep_too_big);
  BOOST_TEST(nfs.status(at(file).add(op::getxattr, "short")) == Stat::ok);
  BOOST_TEST(nfs.once(at(file).add(op::getxattr, "short"), true).status ==
             Stat::rep_too_big_to_cache);
  const Reply reply = nfs.run(at(file).add(op::read, {.count = 8192}));
  BOOST_TEST((!reply(op::read).eof && !reply(op::read).data.bytes.empty()));
  BOOST_TEST(reply.stream.size() + 24 <= 2048U);
}

BOOST_AUTO_TEST_CASE(the_server_lowers_terms_and_refuses_useless_ones) {
  Nfs4& nfs = client({.fore = {0, UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX, UINT32_MAX}});
  const Channel& given = nfs.session.fore;
  BOOST_TEST((given.slots == 256 && given.max_operations == 64 &&
              given.max_cached_response == 4096 && given.max_request < 2 << 20));
  nfs.options.fore.max_response = 40;
  BOOST_TEST(nfs.send(nfs.create_session(nfs.session.sequence + 1)).status == Stat::toosmall);
}

BOOST_AUTO_TEST_CASE(each_operation_is_counted) {
  Nfs4& nfs = client();
  nfs.find(ram_disk);
  BOOST_TEST(nfs.status(at_path("/ram").add(op::readlink)) == Stat::wrong_type);
  std::map<std::string, std::pair<uint64_t, uint64_t>> counts;
  for (const OperationReport& report : version4->operations()) {
    counts[std::string(report.name)] = {report.calls, report.errors};
  }
  BOOST_TEST((counts["LOOKUP"] == std::pair<uint64_t, uint64_t>(2, 0)));
  BOOST_TEST((counts["READLINK"] == std::pair<uint64_t, uint64_t>(1, 1)));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs4::test

#include "tests/programs/nlm/with_manager.h"

namespace rdmarpc::nlm {

BOOST_FIXTURE_TEST_SUITE(lock_manager, WithManager)

BOOST_AUTO_TEST_CASE(a_denial_names_the_holder) {
  BOOST_TEST(lock(one, request(10, 5)) == Stat::granted);
  BOOST_TEST(lock(two, request(14, 0)) == Stat::denied);
  // Another host behind the same address is another owner.
  BOOST_TEST(lock(one, request(14, 0, "other")) == Stat::denied);
  const TestResults found = *from(two).call(proc::test, {{"c"}, false, request().lock});
  BOOST_TEST((found.status == Stat::denied && found.cookie.value == "c"));
  BOOST_TEST((found.holder.exclusive && found.holder.svid == 7 && found.holder.offset == 10 &&
              found.holder.length == 5));
  BOOST_TEST(from(one).call(proc::test, {{}, true, request().lock})->status == Stat::granted);

  const nfs::LockEntry entry = manager->report(one.address, 1).entries.at(0);
  BOOST_TEST((entry.client == one.address && entry.client_name == "host" &&
              entry.path == exported / "file" && entry.lock.range == fs::ByteRange{10, 14}));
  BOOST_TEST(manager->report(two.address, 1).total == 0U);
}

BOOST_AUTO_TEST_CASE(bad_requests_get_their_errors) {
  BOOST_TEST(lock(one, request(uint64_t{1} << 63, 1)) == Stat::fbig);
  BOOST_TEST(lock(one, request(2, UINT64_MAX)) == Stat::fbig);
  BOOST_TEST(lock(one, request(0, 0, std::string(256, 'x').c_str())) == Stat::denied_nolocks);
  LockArguments forged = request();
  forged.lock.file.data[file.size - 1] ^= std::byte{1};
  BOOST_TEST(lock(one, forged) == Stat::stale_fh);
  BOOST_TEST(entries() == 0U);
}

BOOST_AUTO_TEST_CASE(the_exports_rules_hold) {
  BOOST_TEST(lock(one, request(0, 1)) == Stat::granted);
  fs::ExportOptions strict = usual_export();
  strict.read_only = true;
  strict.secure = true;
  strict.allow = {Network::parse("127.0.77.2")};
  service->prepare_exports({strict})();
  LockArguments shared = request(1, 1);
  shared.exclusive = false;
  BOOST_TEST(lock(two, shared) == Stat::failed);
  BOOST_TEST(udp_from(one.address).call(proc::lock, shared).value().status == Stat::failed);
  BOOST_TEST(lock(one, request(1, 1)) == Stat::failed);
  BOOST_TEST(lock(one, shared) == Stat::granted);
  BOOST_TEST(entries() == 2U);
  BOOST_TEST(unlock(one) == Stat::granted);
  BOOST_TEST(entries() == 0U);
}

BOOST_AUTO_TEST_CASE(a_waiter_is_called_back_from_the_address_that_it_knows) {
  lock(one, request());
  BOOST_TEST(lock(two, waiting(3, 4)) == Stat::blocked);
  unlock(one);
  const auto [granted, source] = two.grants.take();
  BOOST_TEST(source.host() == server_host);
  BOOST_TEST((encoded(granted.exclusive, granted.lock) == encoded(true, waiting(3, 4).lock)));
  BOOST_TEST(lock(one, request()) == Stat::denied);
}

BOOST_AUTO_TEST_CASE(a_refused_grant_passes_to_the_next_waiter) {
  lock(one, request(0, 0, "other"));
  two.answer = Stat::denied;
  lock(two, waiting());
  lock(one, waiting());
  from(one).call(proc::unlock, {{}, request(0, 0, "other").lock}).value();
  two.grants.take();
  one.grants.take();
  BOOST_TEST((manager->report(std::nullopt, 9).entries.at(0).client == one.address));
}

BOOST_AUTO_TEST_CASE(a_cancelled_wait_gets_nothing) {
  lock(one, request());
  lock(two, waiting());
  const CancelArguments cancel{{}, true, true, request().lock};
  BOOST_TEST(from(two).call(proc::cancel, cancel)->status == Stat::granted);
  BOOST_TEST(from(two).call(proc::cancel, cancel)->status == Stat::denied);
  unlock(one);
  BOOST_TEST(entries() == 0U);
}

BOOST_AUTO_TEST_CASE(messages_are_answered_by_calls) {
  fs::ExportOptions open = usual_export();
  open.secure = false;
  service->prepare_exports({open})();
  lock(one, request());
  UdpCaller caller = udp_from(two.address);
  caller.call(proc::locking<LockArguments, xdr::Void>(7, "LOCK_MSG"), waiting()).value();
  const Results blocked = two.responses.take();
  BOOST_TEST((blocked.status == Stat::blocked && blocked.cookie.value == "cookie"));
  unlock(one);
  const Results refusal{two.grants.take().first.cookie, Stat::denied};
  from(one).call(proc::granted_response, refusal).value();
  BOOST_TEST(entries() == 1U);
  caller.call(proc::granted_response, refusal).value();
  BOOST_TEST(entries() == 0U);
}

BOOST_AUTO_TEST_CASE(shares_exclude_each_other_until_they_are_freed) {
  const ShareArguments writer{{}, {{"host"}, file, {"owner"}, share_write, share_write}};
  BOOST_TEST(from(one).call(proc::share, writer)->status == Stat::granted);
  BOOST_TEST(from(two).call(proc::share, writer)->status == Stat::denied);
  BOOST_TEST(from(one).call(proc::unshare, writer)->status == Stat::granted);
  BOOST_TEST(from(two).call(proc::share, writer)->status == Stat::granted);
  BOOST_TEST(from(two).call(proc::nm_lock, request())->status == Stat::granted);
  from(one).call(proc::free_all, {{"host"}}).value();
  BOOST_TEST(entries() == 2U);
  from(two).call(proc::free_all, {{"host"}}).value();
  BOOST_TEST(entries() == 0U);
}

BOOST_AUTO_TEST_CASE(a_restart_frees_only_that_hosts_earlier_locks) {
  lock(one, request(0, 1));
  lock(one, request(1, 1, "neighbour"));
  lock(two, request(2, 1));
  LockArguments newer = request(3, 1);
  newer.lock.svid = 8;
  newer.state = 5;
  lock(one, newer);
  from(one).call(proc::sm_notify, {{"HOST.example"}, 5}).value();
  std::set<uint64_t> left;
  for (const nfs::LockEntry& entry : manager->report(std::nullopt, 9).entries) {
    left.insert(entry.lock.range.first);
  }
  BOOST_TEST((left == std::set<uint64_t>{1, 2, 3}));
  from(two).call(proc::sm_notify, {{"another name"}, 5}).value();
  BOOST_TEST(entries() == 2U);
}

BOOST_AUTO_TEST_CASE(only_root_speaks_for_a_host, *boost::unit_test::precondition(runs_as_root)) {
  lock(one, request());
  UdpCaller user = udp_from(one.address);
  user.call(proc::sm_notify, {{"host"}, 5}).value();
  user.call(proc::free_all, {{"host"}, 5}).value();
  user.call(proc::monitor_event, {{{one.address.host()}, 5}}).value();
  BOOST_TEST(entries() == 1U);
}

BOOST_AUTO_TEST_CASE(clients_hear_of_a_restart_and_reclaim) {
  lock(one, request());
  lock(two, request());
  start();
  const StateChange notice = one.notices.take();
  BOOST_TEST(notice.name.value == server_host);
  BOOST_TEST((manager->report(std::nullopt, 0).clients == std::vector{one.address}));
  LockArguments reclaim = request();
  reclaim.reclaim = true;
  BOOST_TEST(lock(two, request()) == Stat::denied_grace_period);
  BOOST_TEST(from(two).call(proc::test, {{}, true, request().lock})->status ==
             Stat::denied_grace_period);
  BOOST_TEST(lock(two, reclaim) == Stat::denied);
  BOOST_TEST(lock(one, reclaim) == Stat::granted);
  // Its own notice, come back from a client on the same machine, frees nothing.
  from(one).call(proc::sm_notify, {{"host"}, notice.state}).value();
  BOOST_TEST(entries() == 1U);

  start(50ms);
  BOOST_TEST(one.notices.take().state != notice.state);
  BOOST_TEST(eventually([&] { return lock(two, request()) == Stat::granted; }));
  BOOST_TEST(lock(one, reclaim) == Stat::denied);
}

BOOST_AUTO_TEST_CASE(an_operator_releases_a_dead_client_for_good) {
  lock(one, request());
  lock(two, waiting());
  BOOST_TEST(manager->release(one.address).value() == 1U);
  two.grants.take();
  BOOST_TEST(!manager->release(one.address));
  start();
  BOOST_TEST((manager->report(std::nullopt, 0).clients == std::vector{two.address}));
}

BOOST_AUTO_TEST_CASE(the_portmapper_knows_the_server_and_takes_no_other) {
  UdpCaller caller(one.address, at(server_host, one.port));
  for (const uint32_t program :
       {nfs3::nfs_program, nfs3::mount_program, nlm_program, nsm_program}) {
    BOOST_TEST(caller.call(portmap::getport, {program, 1, IPPROTO_TCP}).value() == *url.port);
  }
  BOOST_TEST(caller.call(portmap::getport, {nsm_program, 1, IPPROTO_UDP}).value() == *url.port);
  BOOST_TEST(caller.call(portmap::getport, {nfs3::nfs_program, 3, IPPROTO_UDP}).value() == 0U);
  BOOST_TEST(!udp_from(one.address).call(nfs3::proc::null, {}));
  BOOST_TEST(caller.call(portmap::getaddr(4), {nlm_program, 4, {"tcp"}}).value().value ==
             universal_address(at(server_host, *url.port)));
  BOOST_TEST(caller.call(portmap::getversaddr, {nlm_program, 3, {"tcp"}}).value().value == "");

  const Client root("tcp://" + at(server_host, one.port).to_string(), {.source = one.address});
  BOOST_TEST(!*root.call(portmap::set<portmap::Mapping>(2), {1234, 1, IPPROTO_TCP, 99}));
  BOOST_TEST(!*root.call(portmap::unset<portmap::Binding>(3), {nlm_program, 4}));
  BOOST_TEST(root.call(portmap::dump<portmap::Mapping>(2))->items.size() == 12U);
  BOOST_TEST(manager->obstacle(at("127.0.77.4")).ends_with("add tcp://127.0.77.4"));
}

BOOST_AUTO_TEST_CASE(nothing_goes_to_a_host_that_is_not_allowed) {
  lock(one, request());
  lock(two, waiting());
  server->set_allowed({Network::parse("127.0.77.2")});
  manager->offer({url});
  UdpCaller outsider = udp_from(two.address);
  outsider.send(proc::sm_stat, {});
  // What is no call gets no answer either, so the first one is that to the call.
  UdpCaller insider = udp_from(one.address);
  insider.send_raw(encoded(uint32_t{9}, rpc::MsgType::reply, std::array<uint32_t, 8>{}));
  insider.send_raw(encoded(uint32_t{9}, rpc::MsgType::call, std::array<uint32_t, 2000>{}));
  BOOST_TEST(!insider.call(proc::sm_stat, {}).value().failed);
  BOOST_TEST(!outsider.has_reply(0ms));

  // The grant is taken back, since its client cannot hear of it.
  unlock(one);
  BOOST_TEST(eventually([&] { return entries() == 0; }));
  BOOST_TEST(two.grants.size() == 0U);
}

BOOST_AUTO_TEST_CASE(a_denied_host_can_only_find_the_port_at_which_it_is_refused) {
  lock(two, request());
  const std::vector<Network> all{Network::parse("127.0.77.0/29")};
  set_access_list({all, {Network::parse("127.0.77.3")}, all});
  udp_from(two.address).send(proc::sm_notify, {{"host"}, 5});
  BOOST_TEST(!is_answered_on_udp(two.address, one.address));

  const std::string portmapper = "tcp://" + at(server_host, one.port).to_string();
  const ClientOptions options{.credential = Credential::of_process(), .source = two.address};
  const Client revoked(portmapper, options);
  BOOST_TEST(*revoked.call(portmap::getport, {nlm_program, 4, IPPROTO_TCP}) == *url.port);
  BOOST_TEST(revoked.call(portmap::getaddr(4), {nlm_program, 4, {"tcp"}})->value ==
             universal_address(at(server_host, *url.port)));
  BOOST_TEST(!revoked.call(portmap::dump<portmap::Mapping>(2)));
  BOOST_TEST(!revoked.call(portmap::dump<portmap::Binding>(3)));
  BOOST_TEST(!revoked.call(proc::sm_stat, {}));
  BOOST_TEST(!revoked.call(proc::sm_notify, {{"host"}, 5}));
  BOOST_TEST(!revoked.call(proc::free_all, {{"host"}}));
  BOOST_TEST(revoked.call(proc::unlock, {{}, request().lock})->status == Stat::failed);
  BOOST_TEST(entries() == 1U);

  set_access_list({all, {Network::parse("127.0.77.3")}});
  BOOST_CHECK_THROW(
      Client(portmapper, options).call(portmap::getport, {}, {.timeout = 200ms}).value(), Error);
}

// The access list allows more than the exports admit, as it does when a rule has a host name.
BOOST_AUTO_TEST_CASE(datagrams_and_calls_are_only_for_hosts_with_a_record_or_an_export) {
  fs::ExportOptions narrow = usual_export();
  narrow.allow = {Network::parse("127.0.77.2")};
  service->prepare_exports({narrow})();
  BOOST_TEST(!is_answered_on_udp(two.address, one.address));
  constexpr auto lock_message = proc::locking<LockArguments, xdr::Void>(7, "LOCK_MSG");
  from(two).call(lock_message, request()).value();
  from(one).call(lock_message, request()).value();
  BOOST_TEST(one.responses.take().status == Stat::granted);
  BOOST_TEST(two.responses.size() == 0U);

  narrow.allow = {Network::parse("127.0.77.3")};
  service->prepare_exports({narrow})();
  BOOST_TEST(is_answered_on_udp(one.address, two.address));
}

BOOST_AUTO_TEST_CASE(nothing_passes_a_lock_that_is_suspended) {
  use_held_file();
  held->opening = HeldBackend::Opening::suspends;
  send(one, proc::lock, request());
  send(one, proc::unlock, {{}, request().lock});
  BOOST_TEST(has_suspended_calls(2));
  held->wakers.take()();
  BOOST_TEST((statuses.take() == Stat::granted && statuses.take() == Stat::granted));
  BOOST_TEST(entries() == 0U);

  send(two, proc::lock, request());
  held->wakers.take()();
  BOOST_TEST(statuses.take() == Stat::granted);
  send(one, proc::lock, waiting());
  send(one, proc::cancel, {{}, true, true, request().lock});
  BOOST_TEST(has_suspended_calls(2));
  // A reload does not cost either call its place.
  service->prepare_exports({{.path = "/held",
                             .squash = nfs3::test::own_squash(),
                             .secure = false,
                             .custom_backend = held}})();
  held->wakers.take()();
  BOOST_TEST(statuses.take() == Stat::blocked);
  BOOST_TEST(statuses.take() == Stat::granted);
  BOOST_TEST(entries() == 1U);
}

BOOST_AUTO_TEST_CASE(calls_of_a_closed_connection_change_nothing) {
  use_held_file();
  BOOST_TEST(lock(one, request(0, 1)) == Stat::granted);
  held->opening = HeldBackend::Opening::suspends;
  send(one, proc::lock, request(5, 1));
  send(one, proc::unlock, {{}, request(0, 1).lock});
  BOOST_TEST(has_suspended_calls(2));
  connections.clear();
  BOOST_TEST(has_calls(1));
  held->wakers.take()();
  BOOST_TEST(has_calls(0));
  BOOST_TEST_REQUIRE(entries() == 1U);
  BOOST_TEST(manager->report(std::nullopt, 1).entries.at(0).lock.range.first == 0U);
}

BOOST_AUTO_TEST_CASE(a_hung_file_system_is_reported_and_holds_up_no_other) {
  stuck_timeout = 100ms;
  start();
  const LockArguments elsewhere = request();
  use_held_file();
  held->opening = HeldBackend::Opening::hangs;
  send(one, proc::lock, request());
  BOOST_TEST(eventually([&] {
    return std::ranges::count(svc::Inspector(*server).stuck_domains(), "the storage of /held",
                              &svc::StuckDomain::storage) == 1;
  }));
  BOOST_TEST(lock(one, elsewhere) == Stat::granted);
  send(one, proc::cancel, {{}, true, true, request().lock});
  BOOST_TEST(unlock(one) == Stat::denied_grace_period);
  // The CANCEL has been turned away too, and must not look as if it had succeeded.
  BOOST_TEST(has_calls(1));
  BOOST_TEST(statuses.size() == 0U);
  held->recover();
  BOOST_TEST(statuses.take() == Stat::granted);
  BOOST_TEST(unlock(one) == Stat::granted);
  BOOST_TEST(entries() == 1U);
}

BOOST_AUTO_TEST_CASE(what_stands_in_the_way_is_named) {
  nfs::Service other({.state_directory = state});
  other.prepare_exports({usual_export()})();
  nfs::LockManager second(other, *server, {state, 1h, one.port});
  BOOST_TEST(lock(one, request()) == Stat::denied_grace_period);
  second.offer({url});
  BOOST_TEST(second.obstacle(at(server_host)).starts_with("another server uses"));
  BOOST_TEST(lock(one, request()) == Stat::denied_nolocks);
  manager->offer({{"rdma+tcp", server_host, 1}});
  BOOST_TEST(manager->obstacle(at(server_host)).ends_with("add a tcp:// listener"));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nlm

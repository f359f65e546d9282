// Version 4 on RDMA: the chunks of RFC 8267, and whose ids a `secure` export believes.
#include "tests/programs/nfs3/served.h"
#include "tests/programs/nfs3/two_hosts.h"
#include "tests/programs/nfs4/bare_server.h"
#include "tests/xprt/rdma/fixture.h"

namespace rdmarpc::nfs4::test {
namespace {

using sim::operator+;

/// The program on the strict memory fabric, whose peers have no local owner. The scheduler there
/// cannot wait for workers, so `preparer` reaches the same program through a real server.
struct OnFabric : sim::World, BareServer {
  explicit OnFabric(sim::MemoryRules rules = sim::MemoryRules::iwarp_device)
      : server_fabric(network, sim::Device::with(rules)) {
    preparer.connect(url).start();
    root = preparer.find(ram_disk);
    BOOST_REQUIRE_EQUAL(preparer.set(root, Attribute::mode, 0777U), Stat::ok);
    file = preparer.create(root, "file", text(content));
    preparer.run(at(root).add(op::create, {FileType::link, {bytes("file")}, {}, "link"}));
  }

  /// A call in the preparer's session, with all of its data inline.
  sim::Message call_of(const Request& operations, bool cache_this = false) {
    const CompoundArguments arguments{.operations = preparer.sequenced(operations, 0, cache_this)};
    ++xid;
    return {.xid = xid,
            .payload = encoded(xid, 0U, 2U, nfs_program, nfs_version, compound_procedure,
                               std::array<uint32_t, 4>{}, arguments)};
  }

  /// Moves the opaque `data` of a call into a Read chunk of two segments.
  void move_to_chunk(sim::Message& call, const Data& data, uint32_t moved_before = 0) {
    const auto found = std::ranges::search(call.payload, data).begin();
    const auto position = static_cast<uint32_t>(found - call.payload.begin()) + moved_before;
    call.add_read_chunk(position, peer().source(data, {2}));
    call.payload.erase(found, found + static_cast<ptrdiff_t>(xdr::padded(data.size())));
  }

  /// Decoding fails unless each Write chunk holds exactly the result that is its due.
  Reply reply_in(const sim::Message& message) {
    const auto parts = std::make_shared<std::vector<Data>>();
    for (const sim::Chunk& chunk : message.writes) {
      parts->push_back(peer().contents(chunk));
    }
    const std::vector<Bytes> chunks(parts->begin(), parts->end());
    const Data& stream = parts->emplace_back(
        message.type == sim::rdma_nomsg ? peer().contents(message.reply.value()) : message.payload);
    return {xdr::Decoder(Bytes(stream).subspan(sim::reply_header_size), chunks,
                         xdr::Decoder::Chunks::write),
            parts};
  }

  sim::ScriptedPeer& peer() {
    if (!scripted) {
      scripted.emplace(scheduler, peer_loop, peer_fabric.dial(address, {}, {}),
                       sim::private_data(4, 4), 4096, 8);
      scheduler.settle();
    }
    return *scripted;
  }

  /// Another connection of the preparer's session.
  Nfs4 trunk_from(uint16_t port) {
    Nfs4 trunk = preparer;
    trunk.connection = std::make_shared<sim::SteppedClient>(
        scheduler, peer_fabric, address, ClientOptions{.source = Address::parse("127.0.0.7", port)},
        Program("none", callback_program, 1));
    return trunk;
  }

  const Data content = rdmarpc::test::random_bytes(10'001, 1);
  Nfs4 preparer;
  Handle root;
  Handle file;
  uint32_t xid = 0;

  sim::MemoryFabric server_fabric;
  sim::MemoryFabric peer_fabric{network, sim::Device::with(sim::MemoryRules::unregistered)};
  sim::SteppedLoop peer_loop{scheduler};
  std::optional<sim::ScriptedPeer> scripted;
  sim::SteppedServer server{scheduler, server_fabric, {}, make_program(core)};
  const Address address = server.listen();
};

constexpr std::array all_rules{sim::MemoryRules::roce, sim::MemoryRules::iwarp_device,
                               sim::MemoryRules::unregistered};

}  // namespace

BOOST_AUTO_TEST_SUITE(chunks)

BOOST_AUTO_TEST_CASE(each_write_chunk_goes_to_the_next_read_or_readlink) {
  for (const sim::MemoryRules rules : all_rules) {
    OnFabric on(rules);
    sim::Message call = on.call_of(at(on.file)
                                       .add(op::read, {{}, 0, 5001})
                                       .add(op::read, {{}, 20'000, 8})
                                       .putfh(on.root)
                                       .add(op::lookup, "link")
                                       .add(op::readlink)
                                       .putfh(on.file)
                                       .add(op::read, {{}, 9998, 99})
                                       .add(op::getattr, {Attribute::size}));
    call.writes = {on.peer().sink({1000, 4004}), on.peer().sink({8}), on.peer().sink({4096})};
    const sim::Message message = on.peer().exchange(call);
    BOOST_REQUIRE_EQUAL(message.writes.size(), 3U);
    BOOST_TEST(sim::length_of(message.writes[1]) == 0U);
    BOOST_TEST(text(on.peer().contents(message.writes[2])) == "file");
    const Reply reply = on.reply_in(message).check();
    BOOST_TEST(std::ranges::equal(reply(op::read).data.bytes, sim::slice(on.content, 0, 5001)));
    // There is no chunk left for the last READ, so its data is inline.
    BOOST_TEST(std::ranges::equal(reply(op::read, 2).data.bytes, sim::slice(on.content, 9998)));
    BOOST_TEST((reply(op::getattr).values == encoded(uint64_t{10'001})));
  }
}

BOOST_FIXTURE_TEST_CASE(an_empty_write_chunk_asks_for_that_result_inline, OnFabric) {
  sim::Message call = call_of(at(file).add(op::read, {{}, 0, 16}).add(op::read, {{}, 16, 6000}));
  call.writes = {{}, peer().sink({6000})};
  const sim::Message message = peer().exchange(call);
  BOOST_REQUIRE_EQUAL(message.writes.size(), 2U);
  BOOST_TEST(!std::ranges::search(message.payload, sim::slice(content, 0, 16)).empty());
  BOOST_TEST((peer().contents(message.writes[1]) == sim::slice(content, 16, 6000)));
}

BOOST_FIXTURE_TEST_CASE(a_read_that_fails_returns_its_chunk_empty, OnFabric) {
  sim::Message call = call_of(at(root).add(op::read, {{}, 0, 6000}));
  call.writes = {peer().sink({6000})};
  const sim::Message message = peer().exchange(call);
  BOOST_TEST(sim::length_of(message.writes.at(0)) == 0U);
  BOOST_TEST(reply_in(message).status == Stat::isdir);
}

BOOST_FIXTURE_TEST_CASE(a_long_reply_without_a_write_chunk_uses_the_reply_chunk, OnFabric) {
  sim::Message call = call_of(at(file).add(op::read, {{}, 0, 20'000}));
  call.reply = peer().sink({24'000});
  const sim::Message message = peer().exchange(call);
  BOOST_TEST(message.type == sim::rdma_nomsg);
  const Reply reply = reply_in(message);
  BOOST_TEST(std::ranges::equal(reply(op::read).data.bytes, content));
}

BOOST_FIXTURE_TEST_CASE(a_replay_fills_the_chunks_of_the_retransmission, OnFabric) {
  sim::Message call = call_of(at(file).add(op::read, {{}, 0, 999}), true);
  for (int round = 0; round < 2; ++round) {
    call.writes = {peer().sink({1000})};
    const Reply reply = reply_in(peer().exchange(call));
    BOOST_TEST(std::ranges::equal(reply(op::read).data.bytes, sim::slice(content, 0, 999)));
    preparer.send(preparer.sequenced(at(file).add(op::write, {.data = {bytes("changed")}}), 1))
        .check();
  }
}

BOOST_AUTO_TEST_CASE(read_chunks_carry_the_data_of_writes_and_the_target_of_a_link) {
  for (const sim::MemoryRules rules : all_rules) {
    OnFabric on(rules);
    const Data first = rdmarpc::test::random_bytes(5001, 2);
    const Data second = rdmarpc::test::random_bytes(7, 3);
    const Data target(50, std::byte{'t'});
    sim::Message call = on.call_of(at(on.file)
                                       .add(op::write, {.data = {first}})
                                       .add(op::write, {.offset = 5001, .data = {second}})
                                       .putfh(on.root)
                                       .add(op::create, {FileType::link, {target}, {}, "new"})
                                       .add(op::readlink));
    on.move_to_chunk(call, first);
    on.move_to_chunk(call, second, 5004);
    on.move_to_chunk(call, target, 5012);
    const Reply reply = on.reply_in(on.peer().exchange(call)).check();
    BOOST_TEST(std::ranges::equal(reply(op::readlink).bytes, target));
    BOOST_TEST((on.preparer.read({on.file}, 0, 5008) == text(first + second)));
  }
}

BOOST_FIXTURE_TEST_CASE(a_read_chunk_for_any_other_item_runs_nothing, OnFabric) {
  const Data name(40, std::byte{'n'});
  sim::Message call = call_of(at(root).add(op::remove, "link").add(op::lookup, text(name)));
  --preparer.sequences[0];
  move_to_chunk(call, name);
  BOOST_TEST((peer().exchange(call).payload == sim::rpc_reply(call.xid, sim::garbage_args)));
  BOOST_TEST(preparer.status(at(root).add(op::lookup, "link")) == Stat::ok);
}

BOOST_FIXTURE_TEST_CASE(the_largest_transfers_move_in_chunks_on_iwarp, Served) {
  Nfs4& nfs = client();
  const std::string data = text(rdmarpc::test::random_bytes(1 << 20, 4));
  for (const std::string& path : both()) {
    const Opened open = nfs.open(nfs.find(path), opening("f"));
    BOOST_TEST(nfs.get<uint64_t>(open.file, Attribute::maxread) == data.size());
    nfs.write(open, data);
    const Reply reply = nfs.run(at(open.file)
                                    .add(op::read, {open.stateid, 0, 1 << 20})
                                    .add(op::getattr, {Attribute::size}));
    BOOST_TEST((text(reply(op::read).data.bytes) == data && reply(op::read).eof));
  }
  BOOST_TEST(server->counters().at("read_chunk_bytes") == 2 * data.size());
  BOOST_TEST(server->counters().at("write_chunk_bytes") == 2 * data.size());
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(secure_exports, OnFabric)

BOOST_AUTO_TEST_CASE(a_caller_on_a_device_is_refused_and_the_log_names_the_option) {
  ram.secure = true;
  apply_export();
  Nfs4 nfs = trunk_from(40'000);
  BOOST_TEST(nfs.status(at_path("/")) == Stat::ok);
  // Linux then tries version 3.
  BOOST_TEST(nfs.status(at_path(ram_disk)) == Stat::perm);
  BOOST_TEST(nfs.status(at(file).add(op::read)) == Stat::perm, "a handle proves nothing");
  preparer.sequences = nfs.sequences;
  BOOST_TEST(trunk_from(700).status(at(file)) == Stat::perm, "nor does a port on a device");
  BOOST_TEST(std::ranges::any_of(log_lines, [](const std::string& line) {
    return line.find("insecure_rdma") != std::string::npos;
  }));
}

BOOST_AUTO_TEST_CASE(with_either_option_a_callers_ids_are_believed) {
  for (const bool is_narrow : {false, true}) {
    ram.secure = is_narrow;
    ram.insecure_rdma = is_narrow;
    apply_export();
    Nfs4 nfs = trunk_from(is_narrow ? 40'000 : 40'001);
    const Handle made =
        nfs.as(1001, 2001).make_directory(nfs.find(ram_disk), is_narrow ? "a" : "b");
    BOOST_TEST(nfs.get<std::string>(made, Attribute::owner) ==
               std::to_string(fs::acts_as_callers() ? 1001 : ::geteuid()));
    preparer.sequences = nfs.sequences;
  }
}

BOOST_AUTO_TEST_CASE(another_host_on_tcp_sockets_proves_itself_by_a_reserved_port,
                     *nfs3::test::needs_mounts()) {
  const nfs3::test::TwoHosts hosts;
  Served served;
  served.server->set_allowed({Network::parse("192.0.2.2")});
  const std::string rdma = served.server->listen("rdma+tcp://192.0.2.1:0").to_string();
  const std::string tcp = served.server->listen("tcp://192.0.2.1:0").to_string();
  const auto mount_status = [&](const std::string& target, bool reserved_port) {
    Nfs4 nfs({.owner = target, .rpc = {{.reserved_port = reserved_port}, Credential::sys({})}});
    nfs.options.verifier = ++xid;
    hosts.on_client([&] { nfs.connect(target); });
    return nfs.start().status(at_path(ram_disk));
  };
  for (const bool insecure_rdma : {false, true}) {
    served.exports[1].secure = true;
    served.exports[1].insecure_rdma = insecure_rdma;
    served.apply_exports();
    BOOST_TEST(mount_status(rdma, false) == (insecure_rdma ? Stat::ok : Stat::perm));
    BOOST_TEST(mount_status(rdma, true) == Stat::ok);
    BOOST_TEST(mount_status(tcp, false) == Stat::perm);
    BOOST_TEST(mount_status(tcp, true) == Stat::ok);
  }
}

BOOST_AUTO_TEST_CASE(the_users_of_a_host_get_neither_its_kernels_id_nor_its_room,
                     *nfs3::test::needs_mounts()) {
  const nfs3::test::TwoHosts hosts;
  Served served;
  served.server->set_allowed({Network::parse("192.0.2.2")});
  const std::string remote_url = served.server->listen("tcp://192.0.2.1:0").to_string();
  Nfs4 kernel({.rpc = {{.reserved_port = true}, Credential::sys({})}});
  Nfs4 user;
  hosts.on_client([&] {
    kernel.connect(remote_url);
    user.connect(remote_url);
  });
  kernel.start();
  BOOST_TEST(user.send(user.exchange_id())(op::exchange_id).client_id != kernel.client_id);
  while (!failed(user.send(user.exchange_id()).status)) {
    user.options.owner = std::to_string(++xid);
  }
  ++kernel.options.verifier;
  BOOST_TEST(kernel.start().status(at_path(ram_disk)) == Stat::ok);
}

BOOST_FIXTURE_TEST_CASE(a_local_peer_acts_as_the_owner_of_its_socket, Served) {
  exports[1].secure = true;
  exports[1].insecure_rdma = true;
  apply_exports();
  for (const std::string& url : {rdma_url, tcp_url}) {
    Nfs4& nfs = connected({.owner = url}).connect(url).as(1001, 2001).start();
    const Handle made = nfs.make_directory(nfs.find(ram_disk), url.substr(0, 3));
    // Root could take a reserved port, so its claims are believed.
    BOOST_TEST(nfs.get<std::string>(made, Attribute::owner) ==
               std::to_string(::geteuid() == 0 ? 1001 : ::geteuid()));
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs4::test

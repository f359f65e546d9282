// Read delegations, and the backchannel that recalls them (RFC 8881 10.4).
#include <set>

#include "tests/programs/nfs4/served.h"

namespace rdmarpc::nfs4::test {
namespace {

bool is_delegated(const Opened& open) { return open.delegation.type == DelegationType::read; }

struct Delegating : Served {
  Delegating() {
    exports[0].delegations = true;
    apply_exports();
  }

  /// Makes a file, and leaves `reader` with only a delegation of that.
  Opened delegate(const Handle& directory, const std::string& name) {
    const Opened open = reader.open(writer.create(directory, name, "old"), opening("", share_read));
    BOOST_REQUIRE(is_delegated(open));
    reader.close(open);
    return {open.file, open.delegation.stateid};
  }

  void expect_recall(const Opened& held) {
    const CallbackArguments recall = callbacks.take();
    BOOST_TEST((recall.operation == CallbackArguments::Operation::recall));
    BOOST_TEST((recall.file == held.file && recall.delegation == held.stateid));
    BOOST_TEST(recall.sequence.sequence == ++callback_count);
  }

  void give_back(const Opened& held) {
    reader.run(at(held.file).add(op::delegreturn, held.stateid));
  }

  static Request overwrite(const Opened& held) {
    return at(held.file).add(op::write, {.data = {bytes("new")}});
  }

  Nfs4& reader = client(with_callbacks("reader"));
  Nfs4& writer = client({.owner = "writer"});
  const Handle ram = writer.find(ram_disk);
  uint32_t callback_count = 0;
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(delegations, Delegating)

BOOST_AUTO_TEST_CASE(a_file_is_delegated_only_where_no_change_can_go_unseen) {
  const Handle file = writer.create(ram, "f");
  const auto is_offered = [](Nfs4& nfs, const Handle& which, uint32_t access) {
    const Opened open = nfs.open(which, opening("", access, 0, "probe"));
    nfs.close(open);
    return is_delegated(open);
  };
  BOOST_TEST(!is_offered(writer, file, share_read), "there is no backchannel");
  BOOST_TEST(!is_offered(reader, file, share_both));
  BOOST_TEST(!is_offered(reader, file, share_read | OpenArguments::wants_no_delegation));
  const Opened writing = writer.open(file, opening());
  BOOST_TEST(!is_offered(reader, file, share_read), "another client is writing");
  writer.close(writing);
  const Opened own = reader.open(file, opening());
  BOOST_TEST(!is_offered(reader, file, share_read), "the client would keep its locks to itself");
  reader.close(own);
  BOOST_TEST(is_offered(reader, file, share_read));
  exports[0].delegations = false;
  apply_exports();
  BOOST_TEST(!is_offered(reader, writer.create(writer.find(exported.string()), "f"), share_read));
}

BOOST_AUTO_TEST_CASE(readers_and_the_holders_own_changes_recall_nothing) {
  const Opened held = delegate(ram, "f");
  BOOST_TEST(
      is_delegated(client(with_callbacks("second")).open(held.file, opening("", share_read))));
  version4->expire(entry_of("second").number);
  BOOST_TEST(writer.read(writer.open(held.file, opening("", share_read))) == "old");
  BOOST_TEST(reader.read(held) == "old");
  BOOST_TEST(reader.once(overwrite(held)).status == Stat::ok);
  BOOST_TEST(reader.status(at(held.file).add(op::write, {held.stateid})) == Stat::openmode);
  // Callbacks keep their order, so an earlier recall would come before this one.
  const Opened last = delegate(ram, "g");
  BOOST_TEST(writer.once(overwrite(last)).status == Stat::delay);
  expect_recall(last);
}

BOOST_AUTO_TEST_CASE(every_change_waits_until_the_delegation_is_back) {
  using Change = std::function<Request(const Handle& root, const Handle& file, std::string name)>;
  const auto to_file = [](const Request& operations) -> Change {
    return [=](const Handle&, const Handle& file, const std::string&) {
      return at(file).add(operations);
    };
  };
  const std::map<std::string, Change> changes{
      {"open", to_file(Request().add(op::open, opening("", share_write)))},
      {"deny", to_file(Request().add(op::open, opening("", share_read, share_read)))},
      {"write", to_file(Request().add(op::write, {.data = {bytes("new")}}))},
      {"chmod", to_file(Request().add(op::setattr, {{}, attributes({Attribute::mode}, 0600U)}))},
      {"allocate", to_file(Request().add(op::allocate, {.length = 9}))},
      {"xattr", to_file(Request().add(op::setxattr, {.name = "name"}))},
      {"copy", to_file(Request().add(op::savefh).add(op::copy, {{.to = 3}}))},
      {"remove", [](const Handle& root, const Handle&,
                    const std::string& name) { return at(root).add(op::remove, name); }},
      {"rename",
       [](const Handle& root, const Handle&, const std::string& name) {
         return at(root).add(op::savefh).add(op::rename, {name, "renamed"});
       }},
      {"replace",
       [](const Handle& root, const Handle&, const std::string& name) {
         return at(root).add(op::savefh).add(op::rename, {"spare", name});
       }},
      {"link", [](const Handle& root, const Handle& file, const std::string&) {
         return at(file).add(op::savefh).putfh(root).add(op::link, "linked");
       }}};
  for (const std::string& path : both()) {
    const Handle root = writer.find(path);
    writer.create(root, "spare");
    // All files are made first, since one that reuses a recalled inode is not delegated.
    std::map<std::string, Opened> held;
    for (const auto& [name, change] : changes) {
      held[name] = delegate(root, name);
    }
    // The server pauses before each NFS4ERR_DELAY, so the changes are sent together.
    Mailbox<Stat> statuses;
    std::vector<std::jthread> senders;
    senders.reserve(changes.size());
    Nfs4& nfs = client({.owner = path, .fore = {0, 8192, 8192, 4096, 8, 16}});
    for (const auto& [name, change] : changes) {
      const Request request =
          nfs.sequenced(change(root, held[name].file, name), static_cast<uint32_t>(senders.size()));
      senders.emplace_back([&, request] { statuses.put(nfs.send(request).status); });
    }
    senders.clear();
    std::set<Handle> recalled;
    for (size_t count = 0; count < changes.size(); ++count) {
      BOOST_REQUIRE_EQUAL(statuses.take(), Stat::delay);
      recalled.insert(callbacks.take().file);
    }
    for (const auto& [name, change] : changes) {
      BOOST_TEST_INFO_SCOPE(path << ", " << name);
      BOOST_TEST(recalled.contains(held[name].file));
      BOOST_TEST(reader.read(held[name]) == "old");
      give_back(held[name]);
      BOOST_TEST(nfs.status(change(root, held[name].file, name)) == Stat::ok);
    }
  }
}

BOOST_AUTO_TEST_CASE(a_change_over_version_3_recalls_on_either_transport) {
  nfs3::test::Nfs version3(tcp_url);
  for (const std::string& path : both()) {
    reader.connect(path == ram_disk ? tcp_url : rdma_url).bind();
    const Opened written = delegate(writer.find(path), "f");
    const Opened removed = delegate(writer.find(path), "g");
    const nfs3::Handle root = version3.mount(path);
    const nfs3::WriteArguments write{version3.find(root, "f"), 0, 3, {}, {bytes("new")}};
    BOOST_TEST(version3.once(nfs3::proc::write, write)->status == nfs3::NfsStat::jukebox);
    expect_recall(written);
    BOOST_TEST(version3.once(nfs3::proc::remove, {root, "g"})->status == nfs3::NfsStat::jukebox);
    expect_recall(removed);
    BOOST_TEST(reader.read(written) == "old");
    give_back(written);
    give_back(removed);
    BOOST_TEST(version3.status(nfs3::proc::write, write) == nfs3::NfsStat::ok);
    BOOST_TEST(version3.status(nfs3::proc::remove, {root, "g"}) == nfs3::NfsStat::ok);
    BOOST_TEST(!is_delegated(reader.open(written.file, opening("", share_read))),
               "a file that was just recalled stays with the server");
  }
}

BOOST_AUTO_TEST_CASE(a_recall_waits_for_a_new_backchannel) {
  const Opened held = delegate(ram, "f");
  const auto is_told = [&] {
    return (reader.run({})(op::sequence).flags & SequenceResults::callback_path_down) != 0;
  };
  BOOST_TEST(!is_told());
  reader.connect(rdma_url);
  BOOST_REQUIRE(eventually(is_told));
  BOOST_TEST(writer.once(overwrite(held)).status == Stat::delay);
  reader.bind();
  expect_recall(held);
  BOOST_TEST(!is_told());
  // The holder turns the opens that it has granted itself into the server's.
  OpenArguments claim = opening("", share_read);
  claim.claim = {.kind = OpenClaim::Kind::delegated_handle, .delegation = held.stateid};
  const Opened open = reader.open(held.file, claim);
  give_back(held);
  BOOST_TEST(writer.status(overwrite(held)) == Stat::ok);
  BOOST_TEST(reader.read(open) == "new");
}

BOOST_AUTO_TEST_CASE(a_delegation_is_reclaimed_before_anything_changes) {
  const Opened held = delegate(writer.find(exported.string()), "f");
  crash();
  nfs3::test::Nfs version3(tcp_url);
  const nfs3::Where name{version3.mount(exported), "f"};
  BOOST_TEST(version3.once(nfs3::proc::remove, name)->status == nfs3::NfsStat::jukebox);
  OpenArguments claim = reclaiming(share_read);
  claim.claim.earlier_delegation = DelegationType::read;
  const Opened open = reader.establish().open(held.file, claim);
  BOOST_REQUIRE(is_delegated(open));
  reader.complete_reclaim();
  writer.start();
  BOOST_REQUIRE(eventually([&] {
    return version3.once(nfs3::proc::remove, name)->status != nfs3::NfsStat::jukebox ||
           callbacks.size() != 0;
  }));
  BOOST_REQUIRE(std::filesystem::exists(exported / "f"));
  expect_recall({open.file, open.delegation.stateid});
  give_back({open.file, open.delegation.stateid});
  BOOST_TEST(version3.status(nfs3::proc::remove, name) == nfs3::NfsStat::ok);
}

BOOST_FIXTURE_TEST_CASE(a_delegation_that_is_not_returned_is_revoked_after_a_lease, Served) {
  options.grace_period = 1s;
  restart();
  nfs3::test::Nfs version3(tcp_url);
  const nfs3::Handle root = version3.mount(ram_disk);
  // On a loaded machine the reader may lose its whole lease, and the attempt is then repeated.
  const auto attempt = [&](const std::string& name) {
    version3.create(root, name);
    Nfs4& reader = client(with_callbacks(name));
    const Opened open = reader.open(reader.find(ram_disk), opening(name, share_read));
    BOOST_REQUIRE(is_delegated(open));
    const auto began_at = std::chrono::steady_clock::now();
    BOOST_REQUIRE(eventually([&] {
      reader.run({});
      return version3.once(nfs3::proc::remove, {root, name})->status == nfs3::NfsStat::ok;
    }));
    const auto is_told = [&] {
      return (reader.run({})(op::sequence).flags & SequenceResults::delegation_revoked) != 0;
    };
    const bool was_told = is_told();
    const Stateid lost = open.delegation.stateid;
    const Stat tested = reader.run(Request().add(op::test_stateid, {lost}))(op::test_stateid).at(0);
    reader.run(Request().add(op::free_stateid, lost));
    BOOST_TEST((was_told && !is_told()));
    BOOST_TEST(tested == Stat::deleg_revoked);
    BOOST_TEST((std::chrono::steady_clock::now() - began_at >= 1s));
    BOOST_TEST(reader.status(at(open.file).add(op::read, {open.stateid})) == Stat::ok);
  };
  int attempts = 0;
  BOOST_TEST(eventually([&] {
    try {
      attempt(std::to_string(++attempts));
      return true;
    } catch (const Refused& refused) {
      BOOST_REQUIRE(refused.status == Stat::badsession || refused.status == Stat::stale_clientid);
      return false;
    }
  }));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs4::test

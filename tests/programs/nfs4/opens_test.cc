// Opens, share reservations, stateids and byte-range locks, beside those of NLM and of processes.
#include <fcntl.h>

#include "base/fd.h"
#include "programs/nlm/protocol.h"
#include "rdmarpc/lock_manager.h"
#include "tests/programs/nfs4/served.h"

namespace rdmarpc::nfs4::test {
namespace {

Request creating(const Handle& directory, OpenHow::Mode mode, uint64_t verifier = 0) {
  OpenArguments arguments = opening("f");
  arguments.how.mode = mode;
  arguments.how.verifier = verifier;
  return at(directory).add(op::open, arguments);
}

Request writing(const Handle& file, const Stateid& stateid) {
  return at(file).add(op::write, {.stateid = stateid, .data = {bytes("x")}});
}

Request unlocking(const Opened& lock, uint64_t offset = 0, uint64_t length = UINT64_MAX) {
  return at(lock.file).add(op::locku, {LockType::write, 0, lock.stateid, offset, length});
}

/// Two clients, which have the local file `file` open.
struct TwoOpeners : Served {
  Stat try_lock(LockType type = LockType::write, uint64_t offset = 0,
                uint64_t length = UINT64_MAX) {
    return two.status(at(file).add(op::lock, locking(second.stateid, type, offset, length)));
  }

  Nfs4& one = client({.owner = "one"});
  Nfs4& two = client(with_callbacks("two"));
  const Opened first = one.open(one.find(exported.string()), opening("file"));
  const Handle file = first.file;
  const Opened second = two.open(file, opening());
};

struct BesideNlm : TwoOpeners {
  BesideNlm() {
    const Url url = server->listen("tcp://127.0.78.1:0");
    manager.offer({url});
    BOOST_REQUIRE_EQUAL(manager.obstacle(Address::parse(url.host).value()), "");
  }

  bool locks_by_nlm(uint64_t offset, uint64_t length) {
    const nlm::Lock range{{"host"}, handle, {"owner"}, 7, offset, length};
    return is_granted(version3.once(nlm::proc::lock, {{}, false, true, range, false, 3})->status);
  }
  bool shares_by_nlm(uint32_t access, uint32_t deny) {
    const nlm::Share share{{"host"}, handle, {"owner"}, deny, access};
    return is_granted(version3.once(nlm::proc::share, {{}, share})->status);
  }
  static bool is_granted(nlm::Stat status) {
    BOOST_REQUIRE((status == nlm::Stat::granted || status == nlm::Stat::denied));
    return status == nlm::Stat::granted;
  }

  // The portmapper gets a port that no other test can have, and the host's rpcbind is left alone.
  nfs::LockManager manager{
      *service, *server, {state, options.grace_period, Url::parse(tcp_url).port.value()}};
  nfs3::test::Nfs version3{tcp_url};
  const nfs3::Handle handle = version3.find(version3.mount(exported), "file");
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(opens, Served)

BOOST_AUTO_TEST_CASE(each_mode_of_creation_treats_a_file_that_exists_in_its_own_way) {
  using enum OpenHow::Mode;
  Nfs4& nfs = client();
  for (const std::string& path : both()) {
    BOOST_TEST_INFO_SCOPE(path);
    const Handle root = nfs.find(path);
    BOOST_TEST(nfs.status(creating(root, exclusive_with_attributes, 5)) == Stat::ok);
    BOOST_TEST(nfs.status(creating(root, exclusive_with_attributes, 5)) == Stat::ok);
    BOOST_TEST(nfs.status(creating(root, exclusive_with_attributes, 6)) == Stat::exist);
    BOOST_TEST(nfs.status(creating(root, guarded)) == Stat::exist);
    const Handle file = nfs.create(root, "f", "content");
    BOOST_TEST(nfs.get<uint32_t>(file, Attribute::mode) == 0666U);
    OpenArguments truncating = opening("f");
    truncating.how.attributes = attributes({Attribute::size, Attribute::mode}, uint64_t{0}, 0600U);
    BOOST_TEST(nfs.read(nfs.open(root, truncating)) == "");
    BOOST_TEST(nfs.get<uint32_t>(file, Attribute::mode) == 0666U);
  }
}

BOOST_AUTO_TEST_CASE(only_a_regular_file_can_be_opened) {
  Nfs4& nfs = client();
  for (const std::string& path : both()) {
    const Handle root = nfs.find(path);
    nfs.make_directory(root, "directory");
    nfs.run(at(root).add(op::create, {FileType::link, {bytes("directory")}, {}, "link"}));
    nfs.run(at(root).add(op::create, {.type = FileType::fifo, .name = "fifo"}));
    BOOST_TEST(nfs.status(at(root).add(op::open, opening("directory"))) == Stat::isdir);
    BOOST_TEST(nfs.status(at(root).add(op::open, opening("link"))) == Stat::symlink);
    BOOST_TEST(nfs.status(at(root).add(op::open, opening("fifo"))) == Stat::wrong_type);
  }
  BOOST_TEST(entry_of("client").opens == 0U);
}

BOOST_AUTO_TEST_CASE(two_opens_conflict_exactly_when_one_denies_what_the_other_does) {
  Nfs4& one = client({.owner = "one"});
  Nfs4& two = client({.owner = "two"});
  const Handle file = one.create(one.find(ram_disk), "f");
  for (uint32_t first = 4; first < 16; ++first) {
    const Opened held = one.open(file, opening("", first / 4, first % 4));
    for (uint32_t second = 4; second < 16; ++second) {
      const bool conflicts = (first / 4 & second % 4) != 0 || (first % 4 & second / 4) != 0;
      const Request attempt = at(file)
                                  .add(op::open, opening("", second / 4, second % 4))
                                  .add(op::close, {0, current_stateid});
      BOOST_TEST(two.status(attempt) == (conflicts ? Stat::share_denied : Stat::ok),
                 first << " against " << second);
    }
    one.close(held);
  }
}

BOOST_AUTO_TEST_CASE(a_denial_binds_calls_without_an_open_until_it_is_downgraded) {
  Nfs4& nfs = client();
  const Opened open = nfs.open(nfs.find(ram_disk), opening("f", share_both, share_write));
  BOOST_TEST(nfs.status(writing(open.file, anonymous_stateid)) == Stat::locked);
  BOOST_TEST(nfs.status(writing(open.file, bypass_stateid)) == Stat::locked);
  BOOST_TEST(nfs.set(open.file, Attribute::size, uint64_t{9}) == Stat::locked);
  BOOST_TEST(nfs.read({open.file}) == "");
  BOOST_TEST(nfs.status(at(open.file).add(
                 op::open_downgrade, {open.stateid, 0, share_read, share_both})) == Stat::inval);
  const Stateid weaker = nfs.run(
      at(open.file).add(op::open_downgrade, {open.stateid, 0, share_read, 0}))(op::open_downgrade);
  BOOST_TEST(nfs.status(writing(open.file, anonymous_stateid)) == Stat::ok);
  BOOST_TEST(nfs.status(writing(open.file, weaker)) == Stat::openmode);
}

BOOST_AUTO_TEST_CASE(a_stateid_is_good_only_for_its_client_file_and_time) {
  Nfs4& nfs = client();
  const Handle root = nfs.find(ram_disk);
  const Opened old = nfs.open(root, opening("f", share_read));
  const Opened open = nfs.open(root, opening("f", share_write));
  const auto numbered = [&](uint32_t sequence) {
    return Stateid{sequence, open.stateid.client_tag, open.stateid.number};
  };
  BOOST_TEST((old.stateid == numbered(1) && open.stateid == numbered(2)));
  BOOST_TEST(nfs.status(writing(open.file, numbered(0))) == Stat::ok);
  BOOST_TEST(nfs.status(writing(open.file, numbered(1))) == Stat::old_stateid);
  BOOST_TEST(nfs.status(writing(open.file, numbered(3))) == Stat::bad_stateid);
  BOOST_TEST(nfs.status(writing(nfs.create(root, "g"), open.stateid)) == Stat::bad_stateid);
  Nfs4& other = client({.owner = "other"});
  other.open(open.file, opening());
  BOOST_TEST(other.status(writing(open.file, numbered(0))) == Stat::bad_stateid);
  BOOST_TEST(nfs.status(Request().add(op::free_stateid, open.stateid)) == Stat::locks_held);
  const Request test = Request().add(op::test_stateid, {open.stateid, anonymous_stateid});
  BOOST_TEST(nfs.run(test)(op::test_stateid) == (std::vector{Stat::ok, Stat::bad_stateid}));
  nfs.close(open);
  BOOST_TEST(nfs.run(test)(op::test_stateid).at(0) == Stat::bad_stateid);
}

BOOST_AUTO_TEST_CASE(an_open_file_that_is_removed_or_replaced_lasts_until_its_last_close) {
  Nfs4& one = client({.owner = "one"});
  Nfs4& two = client({.owner = "two"});
  nfs3::test::Nfs version3(tcp_url);
  for (const std::string& path : both()) {
    const Handle root = one.find(path);
    const std::map<std::string, std::function<void()>> removals{
        {"REMOVE", [&] { two.run(at(root).add(op::remove, "f")); }},
        {"RENAME",
         [&] {
           two.create(root, "g");
           two.run(at(root).add(op::savefh).add(op::rename, {"g", "f"}).add(op::remove, "f"));
         }},
        {"version 3", [&] {
           BOOST_TEST(version3.status(nfs3::proc::remove, {version3.mount(path), "f"}) ==
                      nfs3::NfsStat::ok);
         }}};
    for (const auto& [how, removal] : removals) {
      BOOST_TEST_INFO_SCOPE(path << " by " << how);
      const Opened first = one.open(root, opening("f"));
      const Opened second = two.open(first.file, opening());
      one.write(first, "before");
      removal();
      BOOST_TEST(one.list(root).empty());
      one.write(first, " and after", 6);
      one.run(at(first.file).add(op::commit));
      one.close(first);
      BOOST_TEST(two.read(second) == "before and after");
      BOOST_TEST(two.get<uint32_t>(second.file, Attribute::numlinks) == 0U);
      two.lock(second.file, locking(second.stateid));
      two.close(second);
      const Request look = at(first.file).add(op::getattr, {Attribute::size});
      BOOST_TEST(eventually([&] { return one.status(look) == Stat::stale; }));
    }
  }
}

BOOST_AUTO_TEST_CASE(an_open_file_outlasts_its_removal_by_a_local_process) {
  Nfs4& nfs = client();
  const Opened open = nfs.open(nfs.find(exported.string()), opening("f"));
  std::filesystem::remove(exported / "f");
  nfs.write(open, "content");
  BOOST_TEST(nfs.read(open) == "content");
  nfs.close(open);
}

BOOST_AUTO_TEST_SUITE_END()

BOOST_FIXTURE_TEST_SUITE(locks, TwoOpeners)

BOOST_AUTO_TEST_CASE(a_denial_describes_the_lock_and_keeps_its_holder_secret) {
  one.lock(file, locking(first.stateid, LockType::read, 10, 5));
  const Reply reply = two.call(at(file).add(op::lock, locking(second.stateid)));
  BOOST_REQUIRE_EQUAL(reply.status, Stat::denied);
  const DeniedLock& held = reply(op::lock).denied;
  BOOST_TEST((held.offset == 10 && held.length == 5 && held.type == LockType::read));
  BOOST_TEST(held.owner.client_id != one.client_id);
  BOOST_TEST(two.status(at(file).add(op::lockt, {LockType::write, 14, 1})) == Stat::denied);
  BOOST_TEST(one.status(at(file).add(op::lockt, {LockType::write, 14, 1, {0, {"owner"}}})) ==
             Stat::ok);
  BOOST_TEST(try_lock(LockType::read, 10, 5) == Stat::ok);
  BOOST_TEST(try_lock(LockType::write, 15) == Stat::ok);
}

BOOST_AUTO_TEST_CASE(a_bad_range_or_open_mode_is_refused) {
  BOOST_TEST(try_lock(LockType::write, 5, 0) == Stat::inval);
  BOOST_TEST(try_lock(LockType::write, 5, UINT64_MAX - 1) == Stat::inval);
  const Opened reader = one.open(file, opening("", share_read, 0, "reader"));
  BOOST_TEST(one.status(at(file).add(op::lock, locking(reader.stateid))) == Stat::openmode);
}

BOOST_AUTO_TEST_CASE(unlocking_and_closing_free_the_bytes) {
  Opened lock = one.lock(file, locking(first.stateid));
  lock.stateid = one.run(unlocking(lock, 10, 5))(op::locku);
  BOOST_TEST(try_lock(LockType::write, 9, 2) == Stat::denied);
  BOOST_TEST(try_lock(LockType::write, 10, 5) == Stat::ok);
  BOOST_TEST(one.status(Request().add(op::free_stateid, lock.stateid)) == Stat::locks_held);
  one.close(first);
  BOOST_TEST(try_lock() == Stat::ok);
  BOOST_TEST(one.status(unlocking(lock)) == Stat::bad_stateid);
}

BOOST_AUTO_TEST_CASE(an_owners_locks_stay_while_it_locks_through_another_open) {
  const Opened again = one.open(file, opening("", share_both, 0, "again"));
  one.lock(file, locking(first.stateid, LockType::write, 0, 1));
  one.lock(file, locking(again.stateid, LockType::write, 1, 1));
  one.close(first);
  BOOST_TEST(try_lock(LockType::write, 1, 1) == Stat::denied);
  BOOST_TEST(entry_of("two").lock_owners == 0U, "a denied owner has no stateid");
  one.close(again);
  BOOST_TEST(try_lock() == Stat::ok);
}

BOOST_AUTO_TEST_CASE(a_client_that_waits_is_told_when_the_lock_is_free) {
  const Opened lock = one.lock(file, locking(first.stateid));
  BOOST_TEST(try_lock(LockType::write_and_wait) == Stat::denied);
  one.run(unlocking(lock));
  const CallbackArguments notice = callbacks.take();
  BOOST_TEST((notice.operation == CallbackArguments::Operation::notify_lock));
  BOOST_TEST((notice.file == file && notice.sequence.session == two.session.session));
  BOOST_TEST(
      (notice.lock_owner.client_id == two.client_id && notice.lock_owner.name.value == "owner"));
  // The notice grants nothing, since the client may have stopped waiting.
  BOOST_TEST(one.status(at(file).add(op::lockt, {LockType::write})) == Stat::ok);
  BOOST_TEST(try_lock(LockType::write_and_wait) == Stat::ok);
}

BOOST_AUTO_TEST_CASE(locks_of_clients_and_of_local_processes_exclude_each_other) {
  const Fd local(::open((exported / "file").c_str(), O_RDWR | O_CLOEXEC));
  const auto locks_locally = [&](short type, off_t start) {
    struct flock range{.l_type = type, .l_whence = SEEK_SET, .l_start = start, .l_len = 10};
    return ::fcntl(local.get(), F_OFD_SETLK, &range) == 0;
  };
  const Opened lock = one.lock(file, locking(first.stateid, LockType::write, 0, 10));
  BOOST_TEST(!locks_locally(F_RDLCK, 9));
  BOOST_TEST(locks_locally(F_WRLCK, 10));
  BOOST_TEST(try_lock(LockType::read_and_wait, 19, 1) == Stat::denied);
  BOOST_TEST(locks_locally(F_UNLCK, 10));
  BOOST_TEST((callbacks.take().operation == CallbackArguments::Operation::notify_lock));
  BOOST_TEST(try_lock(LockType::read, 19, 1) == Stat::ok);
  one.run(unlocking(lock));
  BOOST_TEST(locks_locally(F_WRLCK, 0));
}

BOOST_FIXTURE_TEST_CASE(locks_of_versions_3_and_4_exclude_each_other, BesideNlm) {
  const Opened lock = one.lock(file, locking(first.stateid, LockType::write, 0, 10));
  BOOST_TEST(!locks_by_nlm(9, 1));
  BOOST_TEST(locks_by_nlm(10, 0));
  BOOST_TEST(try_lock(LockType::read_and_wait, 1000, 1) == Stat::denied);
  const nlm::Lock all{{"host"}, handle, {"owner"}, 7};
  BOOST_TEST(is_granted(version3.once(nlm::proc::unlock, {{}, all})->status));
  BOOST_TEST((callbacks.take().file == file));
  one.run(unlocking(lock));
  BOOST_TEST(locks_by_nlm(9, 1));
}

BOOST_FIXTURE_TEST_CASE(shares_of_versions_3_and_4_exclude_each_other, BesideNlm) {
  BOOST_TEST(!shares_by_nlm(share_read, share_write));
  one.close(first);
  two.close(second);
  const Opened reader = one.open(file, opening("", share_read, share_write));
  BOOST_TEST(!shares_by_nlm(share_write, 0));
  one.close(reader);
  BOOST_TEST(shares_by_nlm(share_read, share_write));
  BOOST_TEST(one.status(at(file).add(op::open, opening("", share_write))) == Stat::share_denied);
  BOOST_TEST(one.status(at(file).add(op::open, opening("", share_read))) == Stat::ok);
}

BOOST_AUTO_TEST_CASE(the_operator_sees_a_clients_state_and_can_end_it) {
  one.lock(file, locking(first.stateid));
  const nfs::ClientEntry entry = entry_of("one");
  BOOST_TEST((entry.opens == 1 && entry.lock_owners == 1 && !entry.has_backchannel));
  const std::vector<nfs::StateEntry> states = version4->states(entry.number, 9).value();
  BOOST_REQUIRE_EQUAL(states.size(), 2U);
  BOOST_TEST((states[0].export_path == exported && states[0].file == "file"));
  BOOST_TEST((states[1].kind == nfs::StateEntry::Kind::lock));
  BOOST_TEST(version4->expire(entry.number));
  BOOST_TEST(try_lock() == Stat::ok);
  BOOST_TEST(one.status({}) == Stat::badsession);
  BOOST_TEST(!version4->expire(entry.number));
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::nfs4::test

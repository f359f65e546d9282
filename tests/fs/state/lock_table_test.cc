#include <fcntl.h>

#include <random>

#include "fs/memory/memory_backend.h"
#include "fs/posix/posix_backend.h"
#include "tests/fs/state/support.h"
#include "tests/support/fixture.h"

namespace rdmarpc::fs::test {
namespace {

using Ticket = LockTable::Ticket;

/// A real file, which a local process has open too.
struct WithLockedFile : WithTable {
  WithLockedFile() {
    files.backend = std::make_unique<posix::PosixBackend>(
        ExportOptions{exported}, posix::FileStat{},
        std::make_shared<posix::Resources>(posix::ResourceLimits{}));
    id = files.make(files.backend->root(), "file");
    local.reset(::open((exported / "file").c_str(), O_RDWR | O_CLOEXEC));
  }

  std::shared_ptr<StorageLocks> storage(LockKind kind) {
    return value_of(files.run(files.backend->open_locks(files, files.ref(id), kind)));
  }
  LockStatus take(const Claim& by, const RangeLock& wanted) {
    return table->lock(name, by, wanted, storage(wanted.kind));
  }
  LockStatus wait(const Claim& by, const RangeLock& wanted) {
    return table->lock(name, by, wanted, storage(wanted.kind),
                       [this](Ticket ticket) { grants.put(ticket); });
  }

  bool lock_locally(short type, off_t start, off_t length) const {
    const struct flock wanted = {type, SEEK_SET, start, length};
    return ::fcntl(local.get(), F_OFD_SETLK, &wanted) == 0;
  }
  /// What a local process sees of the first bytes: w, r or a dot for each.
  std::string seen_locally(size_t size) const {
    std::string seen;
    for (off_t byte = 0; seen.size() < size; ++byte) {
      struct flock found = {F_WRLCK, SEEK_SET, byte, 1};
      nfs3::test::must(::fcntl(local.get(), F_OFD_GETLK, &found));
      seen += found.l_type == F_WRLCK ? 'w' : found.l_type == F_RDLCK ? 'r' : '.';
    }
    return seen;
  }
  size_t entries() const {
    size_t total = 0;
    table->list(std::nullopt, 0, total);
    return total;
  }

  // The table goes first, since its thread may use the mailbox.
  ~WithLockedFile() { table.reset(); }

  Driver files;
  FileId id;
  const LockedFile name{"file"};
  Fd local;
  rdmarpc::test::Mailbox<Ticket> grants;
  Claim first = claim("192.0.2.2");
  Claim second = claim("192.0.2.3");
  Claim third = claim("192.0.2.3", 1);
};

}  // namespace

BOOST_FIXTURE_TEST_SUITE(lock_table, WithLockedFile)

BOOST_AUTO_TEST_CASE(a_write_lock_that_waits_stands_in_the_way_of_a_delegation) {
  BOOST_TEST(take(first, reading()) == LockStatus::granted);
  BOOST_TEST(!table->has_other_exclusive_lock(name, *first.owner.client));
  BOOST_TEST(wait(second, writing()) == LockStatus::blocked);
  BOOST_TEST(table->has_other_exclusive_lock(name, *first.owner.client));
  BOOST_TEST(!table->has_other_exclusive_lock(name, *second.owner.client));
}

BOOST_AUTO_TEST_CASE(random_requests_agree_with_a_model_and_with_the_kernel) {
  constexpr size_t size = 12;
  const std::array claims{first, second, third};
  std::array<std::string, 3> model;
  model.fill(std::string(size, '.'));
  std::mt19937 random(1);
  size_t denials = 0;
  for (int step = 0; step < 2000; ++step) {
    const size_t who = random() % 3;
    const size_t start = random() % size;
    const size_t length = 1 + random() % (size - start);
    const char kind = "..rrw"[random() % 5];
    bool is_free = true;
    for (size_t other = 0; other < 3; ++other) {
      const std::string held = model[other].substr(start, length);
      is_free &= other == who || kind == '.' ||
                 held.find_first_of(kind == 'w' ? "rw" : "w") == std::string::npos;
    }
    const RangeLock wanted = (kind == 'w' ? writing : reading)(start, start + length - 1);
    if (kind != '.') {
      BOOST_REQUIRE_EQUAL(
          !table->test(name, claims[who].owner, wanted, storage(LockKind::shared).get()), is_free);
    }
    BOOST_REQUIRE_EQUAL(kind == '.' ? table->unlock(name, claims[who].owner, wanted.range)
                                    : take(claims[who], wanted),
                        is_free ? LockStatus::granted : LockStatus::denied);
    denials += is_free ? 0 : 1;
    if (is_free) {
      model[who].replace(start, length, length, kind);
    }
    std::string together(size, '.');
    size_t runs = 0;
    for (const std::string& held : model) {
      for (size_t byte = 0; byte < size; ++byte) {
        together[byte] = std::max(together[byte], held[byte]);
        runs += held[byte] != '.' && (byte == 0 || held[byte - 1] != held[byte]) ? 1 : 0;
      }
    }
    BOOST_REQUIRE_EQUAL(seen_locally(size), together);
    BOOST_REQUIRE_EQUAL(entries(), runs);
  }
  BOOST_TEST(denials > 200U);
}

BOOST_AUTO_TEST_CASE(ranges_reach_the_last_byte) {
  BOOST_TEST(take(first, writing(UINT64_MAX, UINT64_MAX)) == LockStatus::granted);
  BOOST_TEST(take(first, writing(2, UINT64_MAX - 1)) == LockStatus::granted);
  BOOST_TEST((table->test(name, second.owner, reading(), nullptr).value().lock == writing(2)));
  BOOST_TEST(!lock_locally(F_RDLCK, INT64_MAX, 1));
  BOOST_TEST(lock_locally(F_RDLCK, 0, 2));
}

BOOST_AUTO_TEST_CASE(waiters_are_granted_in_order) {
  take(first, writing());
  BOOST_TEST(wait(second, writing()) == LockStatus::blocked);
  BOOST_TEST(wait(third, reading()) == LockStatus::blocked);
  BOOST_TEST(wait(second, writing()) == LockStatus::blocked);
  BOOST_TEST(entries() == 3U);
  table->unlock(name, first.owner, {0, 9});
  BOOST_TEST(grants.size() == 0U);
  table->unlock(name, first.owner, {});
  const Ticket ticket = grants.take();
  BOOST_TEST(grants.size() == 0U);
  BOOST_TEST(seen_locally(2) == "ww");
  table->settle(ticket, true);
  BOOST_TEST(!table->grantee(ticket));
  // A downgrade lets the reader in.
  take(second, reading());
  BOOST_TEST(grants.size() == 1U);
  BOOST_TEST(entries() == 2U);
}

BOOST_AUTO_TEST_CASE(a_grant_that_is_not_taken_leaves_what_was_held_before) {
  take(second, reading(0, 2));
  take(second, writing(3, 3));
  for (const bool by_cancel : {false, true}) {
    take(first, reading(1, 1));
    BOOST_TEST(wait(second, writing(1, 5)) == LockStatus::blocked);
    table->unlock(name, first.owner, {});
    const Ticket ticket = grants.take();
    BOOST_TEST(seen_locally(7) == "rwwwww.");
    if (by_cancel) {
      BOOST_TEST(table->cancel(name, second.owner, writing(1, 5)));
    } else {
      table->settle(ticket, false);
    }
    BOOST_TEST(seen_locally(7) == "rrrw...");
    BOOST_TEST(!table->cancel(name, second.owner, writing(1, 5)));
  }
}

BOOST_AUTO_TEST_CASE(a_late_refusal_does_not_take_a_lock_that_its_owner_has_found) {
  take(first, writing());
  wait(second, writing());
  table->unlock(name, first.owner, {});
  const Ticket ticket = grants.take();
  BOOST_TEST(wait(second, writing()) == LockStatus::granted);
  table->settle(ticket, false);
  BOOST_TEST(take(first, reading()) == LockStatus::denied);
}

BOOST_AUTO_TEST_CASE(a_wait_ends_with_a_cancel_or_an_unlock) {
  take(first, writing());
  wait(second, writing(0, 9));
  wait(third, writing(10, 19));
  BOOST_TEST(!table->cancel(name, second.owner, reading(0, 9)));
  BOOST_TEST(table->cancel(name, second.owner, writing(0, 9)));
  table->unlock(name, third.owner, {10, 19});
  table->unlock(name, first.owner, {});
  BOOST_TEST(grants.size() + entries() == 0U);
}

BOOST_AUTO_TEST_CASE(a_deadlock_is_found_across_files) {
  const auto wait_on = [&](const char* file, const Claim& by) {
    return table->lock({file}, by, writing(), nullptr, [](Ticket) {});
  };
  wait_on("a", first);
  wait_on("b", second);
  wait_on("c", third);
  BOOST_TEST(wait_on("b", first) == LockStatus::blocked);
  BOOST_TEST(wait_on("c", second) == LockStatus::blocked);
  BOOST_TEST(wait_on("a", third) == LockStatus::deadlock);
  table->cancel({"b"}, first.owner, writing());
  BOOST_TEST(wait_on("a", third) == LockStatus::blocked);
}

BOOST_AUTO_TEST_CASE(a_local_lock_is_in_the_way_until_it_ends) {
  BOOST_TEST(lock_locally(F_WRLCK, 4, 2));
  BOOST_TEST(take(first, reading()) == LockStatus::denied);
  const LockHolder holder =
      table->test(name, first.owner, reading(), storage(LockKind::shared).get()).value();
  BOOST_TEST((holder.lock == writing(4, 5) && !holder.owner.client));
  BOOST_TEST(wait(first, writing()) == LockStatus::blocked);
  BOOST_TEST(lock_locally(F_UNLCK, 0, 0));
  grants.take();
  BOOST_TEST(!lock_locally(F_RDLCK, 0, 1));
}

BOOST_AUTO_TEST_CASE(locks_outlive_their_back_end_and_leave_no_descriptor) {
  const std::weak_ptr<StorageLocks> watched = [&] {
    auto opened = storage(LockKind::exclusive);
    table->lock(name, first, writing(), opened);
    return opened;
  }();
  files.backend.reset();
  BOOST_TEST(seen_locally(1) == "w");
  size_t total = 0;
  BOOST_TEST(table->list(std::nullopt, 1, total).at(0).path == (exported / "file").string());
  table->unlock(name, first.owner, {});
  BOOST_TEST(watched.expired());
}

BOOST_AUTO_TEST_CASE(a_release_ends_only_what_it_names) {
  second.incarnation = 3;
  third.incarnation = 5;
  take(second, writing(0, 1));
  take(third, reading(2, 2));
  table->share(name, second, {Permission::read, Permission::write});
  wait(second, writing(2, 2));
  wait(first, reading(0, 0));
  BOOST_TEST(table->release([](const StateClient&, uint32_t number) { return number == 3; }) == 3U);
  BOOST_TEST(grants.size() == 1U);
  BOOST_TEST(seen_locally(4) == "r.r.");
  BOOST_TEST(entries() == 2U);
}

BOOST_AUTO_TEST_CASE(share_reservations_conflict_both_ways) {
  constexpr unsigned read = Permission::read;
  constexpr unsigned write = Permission::write;
  BOOST_TEST(table->share(name, first, {read, write}) == LockStatus::granted);
  BOOST_TEST(table->share(name, second, {write, 0}) == LockStatus::denied);
  BOOST_TEST(table->share(name, second, {read, read}) == LockStatus::denied);
  BOOST_TEST(table->share(name, first, {read | write, read}) == LockStatus::granted);
  BOOST_TEST(table->share(name, second, {write, 0}) == LockStatus::granted);
  table->unshare(name, first.owner);
  BOOST_TEST(table->share(name, third, {read, 0}) == LockStatus::granted);
}

BOOST_AUTO_TEST_CASE(state_is_bounded_for_each_host_and_in_all) {
  table.emplace(
      *clients,
      LockLimits{
          .entries_for_host = 3, .entries = 5, .files = 2, .shares_for_host = 1, .shares = 1});
  take(second, writing(0, 9));
  take(third, writing(10, 19));
  BOOST_TEST(wait(third, writing(0, 0)) == LockStatus::blocked);
  BOOST_TEST(wait(third, writing(0, 0)) == LockStatus::blocked);
  BOOST_TEST(take(second, writing(0, 9)) == LockStatus::granted);
  BOOST_TEST(wait(third, writing(1, 1)) == LockStatus::no_resources);
  BOOST_TEST(take(second, writing(30, 39)) == LockStatus::no_resources);
  BOOST_TEST(table->share(name, third, {}) == LockStatus::granted);
  BOOST_TEST(table->share(name, second, {}) == LockStatus::no_resources);
  BOOST_TEST(table->share(name, first, {}) == LockStatus::no_resources);
  BOOST_TEST(table->unlock(name, second.owner, {5, 5}) == LockStatus::no_resources);

  BOOST_TEST(lock(first, writing(0, 0), {"other"}) == LockStatus::granted);
  BOOST_TEST(lock(first, writing(), {"one too many"}) == LockStatus::no_resources);
  BOOST_TEST(lock(first, writing(2, 2), {"other"}) == LockStatus::granted);
  BOOST_TEST(lock(first, writing(4, 4), {"other"}) == LockStatus::no_resources);
  BOOST_TEST(table->unlock(name, third.owner, {}) == LockStatus::granted);
  BOOST_TEST(lock(first, writing(4, 4), {"other"}) == LockStatus::granted);
}

BOOST_AUTO_TEST_CASE(an_exclusive_lock_has_one_holder_among_threads) {
  std::atomic<int> holders = 0;
  std::atomic<int> overlaps = 0;
  std::vector<std::jthread> threads;
  threads.reserve(4);
  for (uint32_t process = 0; process < 4; ++process) {
    threads.emplace_back([&, by = claim("192.0.2.2", process)] {
      for (int turn = 0; turn < 200; ++turn) {
        rdmarpc::test::Mailbox<Ticket> own;
        if (table->lock(name, by, writing(), nullptr, [&](Ticket ticket) { own.put(ticket); }) !=
            LockStatus::granted) {
          table->settle(own.take(), true);
        }
        overlaps += holders++;
        std::this_thread::yield();
        --holders;
        table->unlock(name, by.owner, {});
      }
    });
  }
  threads.clear();
  BOOST_TEST(overlaps == 0);
  BOOST_TEST(entries() == 0U);
}

BOOST_AUTO_TEST_CASE(back_ends_let_only_those_lock_who_can_use_the_file) {
  Driver memory;
  memory.backend = std::make_unique<memory::MemoryBackend>(1 << 20, memory.user);
  for (Driver* on : {&files, &memory}) {
    const FileId root = on->backend->root();
    const FileId closed = on->make(root, "closed", FileType::regular, 0600);
    const FileId readable = on->make(root, "readable", FileType::regular, 0644);
    const auto open = [&](const FileId& file) {
      return on->run(on->backend->open_locks(*on, on->ref(file), LockKind::shared));
    };
    BOOST_TEST(open(root).error() == Errc::invalid);
    BOOST_TEST((value_of(open(closed)) == nullptr) == (on == &memory));
    on->user = {1003, 2003, {}, !acts_as_callers()};
    BOOST_TEST(open(closed).error() == Errc::access_denied);
    BOOST_TEST(open(readable).error() == Errc::ok);
  }
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::fs::test

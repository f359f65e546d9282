// Calls that wait for a file's lock or flush hold no thread. There are two threads in all.
#include "tests/fs/posix/busy_export.h"

namespace rdmarpc::fs::test {
namespace {

/// As a server that is stopping, it ends each wait within the Waker, which yet returns true.
struct StoppingContext : Driver {
  Task<> wait(Callback<void(Waker)> register_waker, IfAbandoned /*if_abandoned*/) override {
    struct Park : std::suspend_always {
      void await_suspend(std::coroutine_handle<> coroutine) const {
        enlisting([coroutine] {
          coroutine.resume();
          return true;
        });
      }
      Callback<void(Waker)>& enlisting;
    };
    Park park{{}, register_waker};
    co_await park;
    ++cancelled;
    throw Cancelled("the server is stopping");
  }

  size_t cancelled = 0;
};

template <class T>
Task<> ignoring_result(Task<T> task) {
  co_await task;
}

}  // namespace

BOOST_FIXTURE_TEST_SUITE(waits, BusyExport)

BOOST_AUTO_TEST_CASE(writers_to_a_slow_file_hold_one_thread) {
  serve();
  const FileId slow = add("slow");
  const FileId other = add("other");
  disk.hold(on(DiskCall::write, "slow"));
  for (size_t i = 0; i < 20; ++i) {
    start_write(slow, 100 + i);
  }
  await(1, 19);
  BOOST_TEST(start_lookup("slow").status() == Errc::ok);
  BOOST_TEST(start_write(other, 0, Stability::data).status() == Errc::ok);
  BOOST_TEST(start_commit(slow).status() == Errc::ok);
  BOOST_TEST(contents(slow) == "content");
  disk.release();
  BOOST_TEST(count_calls(Errc::ok) == calls.size());
  BOOST_TEST(contents(slow).substr(100) == std::string(20, 'x'));
}

BOOST_AUTO_TEST_CASE(an_abandoned_writer_changes_nothing_and_holds_up_none) {
  serve();
  const FileId file = add("slow");
  disk.hold(on(DiskCall::write));
  start_write(file, 0);
  await(1, 0);
  PendingCall& gone = start_write(file, 1);
  await(1, 1);
  PendingCall& last = start_write(file, 2);
  await(1, 2);
  BOOST_TEST(gone.abandon());
  disk.release();
  BOOST_TEST(last.status() == Errc::ok);
  BOOST_TEST(contents(file) == "xoxtent");
}

BOOST_AUTO_TEST_CASE(one_flush_serves_all_that_asked_before_it_began) {
  serve();
  const FileId file = add("slow");
  for (const bool with_attributes : {false, true}) {
    disk.reset();
    disk.hold(flushes_of());
    start_write(file, 0, Stability::data);
    await(1, 0);
    for (size_t i = 0; i < 10; ++i) {
      start_write(file, i, Stability::data);
    }
    await(1, 10);
    if (with_attributes) {
      start_commit(file);
      await(1, 11);
    }
    BOOST_TEST(start_write(file, 0).status() == Errc::ok);
    disk.release();
    BOOST_TEST(count_calls(Errc::ok) == calls.size());
    BOOST_TEST(disk.count(flushes_of()) == 2U);
    BOOST_TEST(disk.count(on(DiskCall::flush_all)) == (with_attributes ? 1U : 0U));
  }
}

BOOST_AUTO_TEST_CASE(new_names_share_their_directorys_flush) {
  serve();
  const auto of_root = [this](DiskCall call, const std::string& path) {
    return is_flush(call) && path == exported;
  };
  disk.hold(of_root);
  for (size_t i = 0; i < 10; ++i) {
    start_create(std::to_string(i));
    await(1, i);
  }
  // It has made its name, so it must not be dropped.
  BOOST_TEST(!calls.back().abandon());
  disk.release();
  BOOST_TEST(count_calls(Errc::ok) == 10U);
  BOOST_TEST(disk.count(of_root) == 2U);
}

// The kernel tells a write-back error to only one flush.
BOOST_AUTO_TEST_CASE(a_failed_flush_fails_all_that_waited_for_it_or_behind_it) {
  serve();
  const FileId file = add("file");
  for (const DiskCall failing : {DiskCall::flush_data, DiskCall::flush_all}) {
    const uint64_t losses = backend->write_losses();
    disk.hold(flushes_of());
    disk.fail_once(on(failing), ENOSPC);
    PendingCall& running = start_write(file, 0, Stability::data);
    await(1, 0);
    PendingCall& leader = start_commit(file);
    PendingCall& follower = start_commit(file);
    await(1, 2);
    disk.release();
    BOOST_TEST((failed(running.status()) || failing == DiskCall::flush_all));
    BOOST_TEST(leader.status() == Errc::no_space);
    BOOST_TEST(follower.status() == Errc::no_space);
    BOOST_TEST(backend->write_losses() == losses + 1);
  }
  BOOST_TEST(commit(file) == Errc::ok);
}

BOOST_AUTO_TEST_CASE(the_next_flush_runs_though_its_first_waiter_has_gone) {
  serve();
  const FileId file = add("slow");
  disk.hold(flushes_of());
  for (size_t i = 0; i < 3; ++i) {
    start_commit(file);
    await(1, i);
  }
  BOOST_TEST(std::next(calls.begin())->abandon());
  disk.release();
  BOOST_TEST(count_calls(Errc::ok) == 2U);
}

BOOST_AUTO_TEST_CASE(a_stopping_server_ends_any_number_of_waiters) {
  constexpr size_t waiters = 20'000;
  StoppingContext context;
  posix::AsyncMutex mutex;
  {
    const posix::AsyncMutex::Lock held = sync_wait(mutex.lock(context, IfAbandoned::go_on));
    for (size_t i = 0; i < waiters; ++i) {
      spawn(ignoring_result(mutex.lock(context, IfAbandoned::go_on)));
    }
  }
  BOOST_TEST(context.cancelled == waiters);

  posix::FlushQueue queue;
  queue.try_flush([&](bool) {
    for (size_t i = 0; i < 3; ++i) {
      spawn(ignoring_result(
          queue.flush(context, true, IfAbandoned::go_on, [](bool) { return Errc::ok; })));
    }
    return Errc::ok;
  });
  BOOST_TEST(context.cancelled == waiters + 3);
}

BOOST_AUTO_TEST_SUITE_END()

}  // namespace rdmarpc::fs::test

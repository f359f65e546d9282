// Runs many operations of POSIX back ends at once, on two threads, over a SlowDisk.
#pragma once

#include <list>

#include "fs/posix/posix_backend.h"
#include "rdmarpc/log.h"
#include "tests/fs/driver.h"
#include "tests/fs/posix/slow_disk.h"
#include "tests/support/fixture.h"

namespace rdmarpc::fs::test {

using rdmarpc::test::eventually;

class TestWorkers {
 public:
  ~TestWorkers() {
    for (size_t i = 0; i < threads_.size(); ++i) {
      jobs_.put(nullptr);
    }
  }

  void resume(std::coroutine_handle<> coroutine) { jobs_.put(coroutine); }

  /// How many calls wait without a thread.
  std::atomic<size_t> waiting{0};

 private:
  void work() {
    while (const std::coroutine_handle<> coroutine = jobs_.take()) {
      coroutine.resume();
    }
  }

  rdmarpc::test::Mailbox<std::coroutine_handle<>> jobs_;
  std::array<std::jthread, 2> threads_{std::jthread([this] { work(); }),
                                       std::jthread([this] { work(); })};
};

/// One operation under way. A cancelled one ends with Errc::internal.
class PendingCall final : public Context {
 public:
  PendingCall(TestWorkers& workers, const FileId& id) : ref{id}, workers_(workers) {}

  const Credentials& caller() const override { return posix::own_credentials(); }
  std::span<std::byte> buffer(size_t size) override {
    memory_.resize(size);
    return memory_;
  }
  std::stop_token stop_token() const override { return {}; }

  Task<> allow_blocking() override {
    struct Move : std::suspend_always {
      void await_suspend(std::coroutine_handle<> coroutine) const { workers.resume(coroutine); }
      TestWorkers& workers;
    };
    Move move{{}, workers_};
    co_await move;
  }

  Task<> wait(Callback<void(Waker)> register_waker, IfAbandoned if_abandoned) override {
    struct Park : std::suspend_always {
      void await_suspend(std::coroutine_handle<> coroutine) const {
        PendingCall& self = call;
        Callback<void(Waker)> tell = std::move(enlisting);
        // The call cannot be woken before it is counted.
        const std::lock_guard lock(self.mutex_);
        self.parked_ = coroutine;
        tell([&self] { return self.end_wait(false); });
        self.workers_.waiting += self.parked_ ? 1 : 0;
        self.is_counted_ = static_cast<bool>(self.parked_);
      }
      PendingCall& call;
      Callback<void(Waker)>& enlisting;
    };
    may_cancel_ = if_abandoned == IfAbandoned::cancel;
    Park park{{}, *this, register_waker};
    co_await park;
    const std::lock_guard lock(mutex_);
    if (is_cancelled_) {
      throw Cancelled("the caller has gone");
    }
  }

  /// Returns whether that has cancelled a wait.
  bool abandon() { return may_cancel_ && end_wait(true); }

  template <class T>
  Task<> run(Task<T> operation) {
    Errc ending = Errc::internal;
    try {
      const T result = co_await operation;
      if constexpr (std::is_same_v<T, Errc>) {
        ending = result;
      } else {
        ending = result.error();
      }
    } catch (const Cancelled&) {
      ending = Errc::internal;
    }
    outcome_.put(ending);
  }

  bool has_ended() { return outcome_.size() != 0; }
  /// Waits for the end.
  Errc status() {
    const Errc ending = outcome_.take();
    outcome_.put(ending);
    return ending;
  }

  FileRef ref;
  std::string name;
  NewFile new_file;

 private:
  bool end_wait(bool cancels) {
    const std::lock_guard lock(mutex_);
    if (!parked_) {
      return false;
    }
    is_cancelled_ = cancels;
    workers_.waiting -= std::exchange(is_counted_, false) ? 1 : 0;
    workers_.resume(std::exchange(parked_, nullptr));
    return true;
  }

  TestWorkers& workers_;
  std::vector<std::byte> memory_;
  std::recursive_mutex mutex_;
  std::coroutine_handle<> parked_;
  bool is_counted_ = false;
  bool is_cancelled_ = false;
  std::atomic<bool> may_cancel_{false};
  rdmarpc::test::Mailbox<Errc> outcome_;
};

/// Nothing is closed for being idle, and no search is given up, unless a test says so.
inline posix::ResourceLimits patient_limits() {
  return {.idle_time = std::chrono::hours(1), .search_patience = std::chrono::hours(1)};
}

/// A directory in service. Its Driver runs operations on the test's own thread.
struct BusyExport : nfs3::test::Scratch, Driver {
  explicit BusyExport(const std::filesystem::path& parent = "/dev/shm") : Scratch(parent) {
    set_log_level(LogLevel::off);
    disk.reset();
  }
  ~BusyExport() override {
    disk.release();
    eventually([&] { return std::ranges::all_of(calls, &PendingCall::has_ended); });
    backend.reset();
  }

  void serve(const posix::ResourceLimits& limits = patient_limits()) {
    serve(std::make_shared<posix::Resources>(limits));
  }
  void serve(const std::shared_ptr<posix::Resources>& shared) {
    backend.reset();
    resources = shared;
    backend = std::make_unique<posix::PosixBackend>(
        ExportOptions{.path = exported, .force_index = true}, posix::FileStat{}, resources);
    root = backend->root();
  }

  /// Makes a file locally, and looks it up.
  FileId add(const std::string& name) {
    nfs3::test::write_file(exported / name, "content");
    return value_of(lookup(root, name)).id;
  }
  std::vector<FileId> add_many(const std::string& prefix, size_t count) {
    std::vector<FileId> files;
    while (files.size() < count) {
      files.push_back(add(prefix + std::to_string(files.size())));
    }
    return files;
  }

  Errc commit(const FileId& id) { return run(backend->flush(*this, ref(id))); }

  template <class Operation>
  PendingCall& start(const FileId& id, Operation operation) {
    PendingCall& call = calls.emplace_back(workers, id);
    spawn(call.run(operation(call)));
    return call;
  }
  PendingCall& start_write(const FileId& id, uint64_t offset, Stability how = Stability::none) {
    return start(id, [&](PendingCall& call) {
      return backend->write(call, call.ref, offset, bytes("x"), how);
    });
  }
  PendingCall& start_commit(const FileId& id) {
    return start(id, [&](PendingCall& call) { return backend->flush(call, call.ref); });
  }
  PendingCall& start_stat(const FileId& id) {
    return start(id, [&](PendingCall& call) { return backend->get_attributes(call, call.ref.id); });
  }
  PendingCall& start_lookup(const std::string& name) {
    return start(
        root, [&](PendingCall& call) { return backend->lookup(call, call.ref, call.name = name); });
  }
  PendingCall& start_create(const std::string& name) {
    return start(root, [&](PendingCall& call) {
      return backend->create(call, call.ref, call.name = name, call.new_file);
    });
  }

  void await(size_t held, size_t waiting) {
    BOOST_REQUIRE(eventually([&] { return disk.held() == held && workers.waiting == waiting; }));
  }
  size_t count_calls(Errc status) {
    return std::ranges::count(calls, status, &PendingCall::status);
  }

  /// The descriptors of this process for files in the export whose names start with `prefix`.
  size_t descriptors(const std::string& prefix = "") const {
    size_t count = 0;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      std::error_code closed;
      count += read_symlink(entry.path(), closed).string().starts_with((exported / prefix).string())
                   ? 1
                   : 0;
    }
    return count;
  }

  /// Matches the calls of one kind on the files whose names start with `prefix`.
  SlowDisk::Filter on(DiskCall kind, const std::string& prefix = "") const {
    return [kind, head = (exported / prefix).string()](DiskCall call, const std::string& path) {
      return call == kind && (path + "/").starts_with(head);
    };
  }
  SlowDisk::Filter flushes_of(const std::string& prefix = "") const {
    return [head = (exported / prefix).string()](DiskCall call, const std::string& path) {
      return is_flush(call) && (path + "/").starts_with(head);
    };
  }

  SlowDisk& disk = SlowDisk::instance();
  std::shared_ptr<posix::Resources> resources;
  FileId root;
  std::list<PendingCall> calls;
  TestWorkers workers;
};

}  // namespace rdmarpc::fs::test

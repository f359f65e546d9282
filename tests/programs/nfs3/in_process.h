// The service and the client in one process, over a disk whose flushes the test sees and controls.
#pragma once

#include <set>

#include "rdmarpc/log.h"
#include "tests/programs/nfs3/service_names.h"
#include "tests/programs/nfs3/support.h"
#include "tests/support/fixture.h"

namespace rdmarpc::nfs3::test {

using Flushed = std::multiset<std::string>;

class Disk {
 public:
  /// Runs in place of each flush, and gives its errno or 0.
  using Behaviour = std::function<int(const std::string& path)>;

  void behave(Behaviour behaviour) {
    const std::lock_guard lock(mutex_);
    behaviour_ = std::move(behaviour);
  }

  void fail_once(int error) {
    behave([left = std::make_shared<std::atomic<int>>(error)](const std::string&) {
      return left->exchange(0);
    });
  }

  /// Those that have ended since last asked, as "all NAME" or "data NAME".
  Flushed flushed() {
    const std::lock_guard lock(mutex_);
    return std::exchange(flushed_, {});
  }

  int flush(const char* kind, int fd) {
    return flush(kind, fs::read_symlink("/proc/self/fd/" + std::to_string(fd)));
  }

  int flush(const char* kind, const fs::path& path) {
    std::unique_lock lock(mutex_);
    const Behaviour behaviour = behaviour_;
    lock.unlock();
    const int error = behaviour ? behaviour(path) : 0;
    lock.lock();
    flushed_.insert(kind + (" " + path.filename().string()));
    lock.unlock();
    errno = error;
    return error == 0 ? 0 : -1;
  }

 private:
  std::mutex mutex_;
  Behaviour behaviour_;
  Flushed flushed_;
};

inline Disk disk;

enum class KernelHandles { usual, identify_only, forbidden };
inline std::atomic<KernelHandles> kernel_handles;

inline std::atomic<bool> links_are_forbidden;

/// Told of futimens() before it runs, and of linkat() after it has.
inline std::function<void(std::string_view call)> on_system_call;

struct InProcess : Scratch {
  explicit InProcess(const fs::path& parent = fs::temp_directory_path()) : Scratch(parent) {
    set_log_level(LogLevel::off);
    disk.behave({});
    kernel_handles = KernelHandles::usual;
    links_are_forbidden = false;
    on_system_call = nullptr;
  }

  void serve(ServiceOptions options = {}) {
    nfs.reset();
    server.reset();
    options.state_directory = state;
    service.emplace(options);
    add_export(*service, {.path = exported, .squash = own_squash(), .force_index = force_index});
    server.emplace(ServerOptions{
        .transport = {.max_payload = options.max_payload}, .shards = 1, .workers = 4});
    service->add_to(*server);
    url = server->listen(url.to_string());
    nfs.emplace(url.to_string());
    root = nfs->mount(exported);
    disk.flushed();
  }

  Url at(const fs::path& path) const { return {url.scheme, url.host, url.port, path}; }
  size_t entries() const { return std::distance(fs::directory_iterator(exported), {}); }

  bool force_index = true;
  std::optional<Service> service;
  std::optional<Server> server;
  Url url = Url::parse("rdma+tcp://127.0.0.1:0");
  std::optional<Nfs> nfs;
  Handle root;
};

}  // namespace rdmarpc::nfs3::test

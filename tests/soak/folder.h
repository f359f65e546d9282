// What one stream of the soak's load works in: a folder on the server, with the file `data` in it.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <span>
#include <string>

#include "rdmarpc/rpc.h"

namespace rdmarpc::soak {

/// Shared with loads.py through a mapped file, so that it outlasts a kill.
struct Ledger {
  static constexpr size_t capacity = 2 << 20;

  std::atomic<uint64_t> steps;
  /// Lost connections and JUKEBOX.
  std::atomic<uint64_t> setbacks;
  std::atomic<uint64_t> no_space;
  std::atomic<uint64_t> timeouts;
  /// Of a session, in the ledger of its first stream: whether its RDMA and TCP paths are up.
  std::atomic<uint64_t> path_is_up[2];
  /// What a change that is not yet acknowledged may touch.
  std::atomic<uint64_t> doubt_begin;
  std::atomic<uint64_t> doubt_end;
  /// The file as it was acknowledged, and then zeros.
  std::byte content[capacity];
};

/// Like a hard mount, each function waits for as long as the server is away, busy or full. Any
/// other failure throws.
class Folder {
 public:
  virtual ~Folder() = default;

  virtual void write(uint64_t offset, Bytes data, uint64_t choice) = 0;
  /// Returns how much there was.
  virtual size_t read(uint64_t offset, std::span<std::byte> into) = 0;
  virtual void resize(uint64_t size) = 0;

  virtual void create(const std::string& name) = 0;
  virtual void rename(const std::string& from, const std::string& to) = 0;
  virtual void remove(const std::string& name) = 0;
  virtual std::set<std::string> list() = 0;

  /// Has the echo program return `data`, where there is one to call.
  virtual void echo(Bytes /*data*/) {}
  /// Shows that the lock on `data` still binds others, where the client holds one.
  virtual void check_lock() {}
  /// Gives back whatever the server keeps for the client.
  virtual void finish() {}
};

using OpenFolder = std::function<std::unique_ptr<Folder>(const std::string& path, Ledger&)>;

/// Through our own client, which the folders share. Several URLs make a session.
OpenFolder remote_folders(const std::string& urls, Ledger& first);
/// Through a client of NFS version 4.2 for each.
OpenFolder version4_folders(const std::string& url);
/// Through the kernel's.
std::unique_ptr<Folder> mounted_folder(const std::string& path, Ledger& ledger);

/// Before another try.
void back_off();

}  // namespace rdmarpc::soak

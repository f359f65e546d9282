// The terms in which every protocol asks for locks and share reservations.
#pragma once

#include "fs/state/clients.h"
#include "rdmarpc/fs/locks.h"

namespace rdmarpc::fs {

/// Locks of one owner never conflict.
struct LockOwner {
  /// The client may be null for an owner that only tests for conflicts.
  std::shared_ptr<StateClient> client;
  /// `process` and `id` tell a client's owners apart. `process` is NLM's svid, which other clients
  /// and operators see.
  uint32_t process = 0;
  std::string id{};

  auto operator<=>(const LockOwner& other) const = default;
};

struct LockedFile {
  /// The same bytes for every caller, from ExportCall::state_key().
  std::string key;
  /// The path and the inode are shown to operators.
  std::string export_path{};
  uint64_t inode = 0;
};

/// These are a share reservation's access and deny modes, as Permission bits.
struct Share {
  unsigned access = 0;
  unsigned deny = 0;
};

/// Who asks for state.
struct Claim {
  LockOwner owner;
  /// The owner had the state before the server restarted.
  bool reclaim = false;
  /// A number that the client changes when it restarts, or 0.
  uint32_t incarnation = 0;
  /// A waiting request is not granted. The owner is told when the lock is free, and must ask again.
  bool wants_only_notice = false;
};

enum class LockStatus {
  granted,
  denied,
  blocked,
  deadlock,
  in_grace,      ///< The client should ask again later.
  no_grace,      ///< It is too late to reclaim, or the client had nothing.
  no_resources,  ///< A limit has been reached.
  storage_refused,
};

struct LockHolder {
  /// `owner.client` is null if the lock is held outside this server, such as by a local process.
  LockOwner owner;
  RangeLock lock;
};

/// A lock, a request that waits, or a share reservation.
struct LockListing {
  LockedFile file;
  /// The path is empty if the storage does not know it.
  std::string path;
  LockOwner owner;
  RangeLock lock{};
  bool is_waiting = false;
  std::optional<Share> share{};
};

/// An entry is a lock, or a request that waits.
struct LockLimits {
  size_t entries_for_host = 16384;
  size_t entries = 131072;
  size_t files = 131072;
  size_t shares_for_host = 131072;
  size_t shares = 524288;

  /// Each file may take a descriptor. These limits allow locked files at most a quarter of
  /// RLIMIT_NOFILE.
  static LockLimits for_this_process();
};

}  // namespace rdmarpc::fs

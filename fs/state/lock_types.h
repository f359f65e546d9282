// The terms in which every protocol asks for locks and share reservations.
#pragma once

#include "fs/state/clients.h"
#include "rdmarpc/fs/locks.h"

namespace rdmarpc::fs {

/// Locks of one owner never conflict.
struct LockOwner {
  /// It may be null for one that asks for nothing.
  std::shared_ptr<StateClient> client;
  /// These two tell the client's owners apart. The number is shown to others.
  uint32_t process = 0;
  std::string id{};

  auto operator<=>(const LockOwner& other) const = default;
};

struct LockedFile {
  /// The same bytes for every caller, from ExportCall::state_key().
  std::string key;
  /// These two are for operators.
  std::string export_path{};
  uint64_t inode = 0;
};

/// What an owner does with a file, and what it forbids to others, as Permission bits.
struct Share {
  unsigned access = 0;
  unsigned deny = 0;
};

/// Who asks for state.
struct Claim {
  LockOwner owner;
  /// It had the state before the server restarted.
  bool reclaim = false;
  /// A number that the client changes when it restarts, or 0.
  uint32_t incarnation = 0;
  /// If it has to wait, it is only told when the lock is free, and must then ask again.
  bool wants_only_notice = false;
};

enum class LockStatus {
  granted,
  denied,
  blocked,
  deadlock,
  in_grace,  ///< The client should ask again later.
  no_grace,  ///< It is too late to reclaim, or the client had nothing.
  no_resources,
};

struct LockHolder {
  /// Its client is null for another user of the storage.
  LockOwner owner;
  RangeLock lock;
};

/// A lock, a request that waits, or a share reservation.
struct LockListing {
  LockedFile file;
  /// It is empty if the storage gives none.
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

  /// Each file may take a descriptor. These leave three quarters of the process's to others.
  static LockLimits for_this_process();
};

}  // namespace rdmarpc::fs

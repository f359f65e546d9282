// The arguments and results of the operations on opens, locks and delegations (RFC 7863). The
// sequence numbers of owners mean nothing after minor version 0.
#pragma once

#include "programs/nfs4/protocol/types.h"

namespace rdmarpc::nfs4 {

inline constexpr uint32_t share_read = 1;
inline constexpr uint32_t share_write = 2;
inline constexpr uint32_t share_both = share_read | share_write;

enum class DelegationType : uint32_t { none, read, write, none_with_reason };

struct OpenHow {
  enum class Mode : uint32_t { unchecked, guarded, exclusive, exclusive_with_attributes };

  bool creates = false;
  Mode mode = Mode::unchecked;
  uint64_t verifier = 0;
  AttributeList attributes{};

  bool is_exclusive() const { return creates && mode >= Mode::exclusive; }

  static void transcode(auto& stream, auto& self) {
    stream(self.creates);
    if (!self.creates) {
      return;
    }
    stream(self.mode);
    if (self.mode > Mode::exclusive_with_attributes) {
      stream.fail();
    }
    if (self.is_exclusive()) {
      stream(self.verifier);
    }
    if (self.mode != Mode::exclusive) {
      stream(self.attributes);
    }
  }
};

struct OpenClaim {
  enum class Kind : uint32_t {
    name,
    previous,
    delegated_name,
    previously_delegated_name,
    handle,
    delegated_handle,
    previously_delegated_handle,
  };

  Kind kind = Kind::name;
  std::string name{};
  DelegationType earlier_delegation = DelegationType::none;
  Stateid delegation{};

  bool has_name() const {
    return kind == Kind::name || kind == Kind::delegated_name ||
           kind == Kind::previously_delegated_name;
  }
  bool has_delegation() const {
    return kind == Kind::delegated_name || kind == Kind::delegated_handle;
  }

  static void transcode(auto& stream, auto& self) {
    stream(self.kind);
    if (self.kind > Kind::previously_delegated_handle) {
      stream.fail();
    }
    if (self.kind == Kind::previous) {
      stream(self.earlier_delegation);
    }
    if (self.has_delegation()) {
      stream(self.delegation);
    }
    if (self.has_name()) {
      stream(self.name);
    }
  }
};

struct OpenArguments {
  // `access` also says what delegation the client would like.
  static constexpr uint32_t want_mask = 0xff00;
  static constexpr uint32_t wants_no_delegation = 0x0400;
  static constexpr uint32_t want_cancel = 0x0500;
  static constexpr uint32_t want_flags = 0x30000;

  uint32_t owner_sequence = 0;
  uint32_t access = share_read;
  uint32_t deny = 0;
  StateOwner owner{};
  OpenHow how{};
  OpenClaim claim{};
};

struct Delegation {
  enum class Reason : uint32_t {
    not_wanted = 0,
    contention = 1,
    resource = 2,
    unsupported_type = 3,
    cancelled = 7,
  };

  DelegationType type = DelegationType::none;
  Stateid stateid{};
  bool is_recalled = false;
  /// This is nfs_space_limit4, a union whose two arms both take eight bytes.
  std::array<uint32_t, 3> space_limit{};
  Ace permissions{};
  Reason why_none = Reason::not_wanted;
  bool will_push_or_signal = false;

  static void transcode(auto& stream, auto& self) {
    stream(self.type);
    if (self.type == DelegationType::read) {
      stream(self.stateid, self.is_recalled, self.permissions);
    } else if (self.type == DelegationType::write) {
      stream(self.stateid, self.is_recalled, self.space_limit, self.permissions);
    } else if (self.type == DelegationType::none_with_reason) {
      stream(self.why_none);
      if (self.why_none == Reason::contention || self.why_none == Reason::resource) {
        stream(self.will_push_or_signal);
      }
    } else if (self.type != DelegationType::none) {
      stream.fail();
    }
  }
};

struct OpenResults {
  static constexpr uint32_t has_posix_locks = 0x04;
  static constexpr uint32_t may_notify_lock = 0x20;

  Stateid stateid{};
  ChangeInfo change{};
  uint32_t flags = 0;
  Bitmap attributes_set{};
  Delegation delegation{};
};

struct DowngradeArguments {
  Stateid stateid{};
  uint32_t owner_sequence = 0;
  uint32_t access = 0;
  uint32_t deny = 0;
};

struct CloseArguments {
  uint32_t owner_sequence = 0;
  Stateid stateid{};
};

enum class LockType : uint32_t { read = 1, write, read_and_wait, write_and_wait };

struct LockArguments {
  LockType type = LockType::read;
  bool reclaim = false;
  uint64_t offset = 0;
  uint64_t length = UINT64_MAX;
  bool is_new_owner = true;
  /// This is an open stateid if the lock owner is new, and otherwise a lock stateid.
  Stateid stateid{};
  StateOwner owner{};

  static void transcode(auto& stream, auto& self) {
    stream(self.type, self.reclaim, self.offset, self.length, self.is_new_owner);
    if (self.is_new_owner) {
      stream(uint32_t{}, self.stateid, uint32_t{}, self.owner);
    } else {
      stream(self.stateid, uint32_t{});
    }
  }
};

/// This follows the status NFS4ERR_DENIED.
struct DeniedLock {
  uint64_t offset = 0;
  uint64_t length = 0;
  LockType type = LockType::read;
  StateOwner owner{};
};

struct LockResults {
  Stateid stateid{};
  DeniedLock denied{};

  static void transcode(auto& stream, auto& self) { stream(self.stateid); }
};

struct TestLockArguments {
  LockType type = LockType::read;
  uint64_t offset = 0;
  uint64_t length = UINT64_MAX;
  StateOwner owner{};
};

struct TestLockResults {
  DeniedLock denied{};

  static void transcode(auto& /*stream*/, auto& /*self*/) {}
};

struct UnlockArguments {
  LockType type = LockType::read;
  uint32_t owner_sequence = 0;
  Stateid stateid{};
  uint64_t offset = 0;
  uint64_t length = UINT64_MAX;
};

}  // namespace rdmarpc::nfs4

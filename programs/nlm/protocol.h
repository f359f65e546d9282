// The lock protocol NLM version 4 (RFC 1813 appendix II), and the status monitor NSM version 1.
#pragma once

#include <optional>
#include <string>

#include "programs/nfs3/protocol.h"

namespace rdmarpc::nlm {

inline constexpr uint32_t nlm_program = 100021;
inline constexpr uint32_t nlm_version = 4;
/// Linux's lock manager has this version too, on the same ports.
inline constexpr uint32_t older_nlm_version = 3;
inline constexpr uint32_t nsm_program = 100024;
inline constexpr uint32_t nsm_version = 1;

/// netobj, and also a name, which has the same XDR and bound.
using Text = xdr::Bounded<std::string, 1024>;

enum class Stat : uint32_t {
  granted,
  denied,
  denied_nolocks,
  blocked,
  denied_grace_period,
  deadlck,
  rofs,
  stale_fh,
  fbig,
  failed,
};

struct Lock {
  Text caller_name;
  nfs3::Handle file;
  Text owner;
  uint32_t svid = 0;
  uint64_t offset = 0;
  /// 0 means to the end of the file, however that grows.
  uint64_t length = 0;
};

/// GRANTED takes these too.
struct TestArguments {
  Text cookie;
  bool exclusive = false;
  Lock lock;
};

struct LockArguments {
  Text cookie;
  bool block = false;
  bool exclusive = false;
  Lock lock;
  bool reclaim = false;
  uint32_t state = 0;
};

struct CancelArguments {
  Text cookie;
  bool block = false;
  bool exclusive = false;
  Lock lock;
};

struct UnlockArguments {
  Text cookie;
  Lock lock;
};

struct Results {
  Text cookie;
  Stat status = Stat::granted;
};

struct Holder {
  bool exclusive = false;
  uint32_t svid = 0;
  Text owner;
  uint64_t offset = 0;
  uint64_t length = 0;
};

struct TestResults {
  Text cookie;
  Stat status = Stat::granted;
  Holder holder{};

  static void transcode(auto& stream, auto& self) {
    stream(self.cookie, self.status);
    if (self.status == Stat::denied) {
      stream(self.holder);
    }
  }
};

/// The bits of a share's `deny` and `access`.
inline constexpr uint32_t share_read = 1;
inline constexpr uint32_t share_write = 2;

struct Share {
  Text caller_name;
  nfs3::Handle file;
  Text owner;
  uint32_t deny = 0;
  uint32_t access = 0;
};

struct ShareArguments {
  Text cookie;
  Share share;
  bool reclaim = false;
};

struct ShareResults {
  Text cookie;
  Stat status = Stat::granted;
  uint32_t sequence = 0;
};

/// A host has restarted. FREE_ALL and SM_NOTIFY take this.
struct StateChange {
  Text name;
  uint32_t state = 0;
};

/// What a status monitor is to call when a host restarts.
struct MonitorId {
  Text name;
  Text own_name;
  uint32_t program = 0;
  uint32_t version = 0;
  uint32_t procedure = 0;
};

using MonitorCookie = std::array<std::byte, 16>;

struct MonitorArguments {
  MonitorId id;
  MonitorCookie cookie{};
};

struct MonitorResults {
  bool failed = false;
  uint32_t state = 0;
};

/// The arguments of the call that a status monitor makes when a host restarts.
struct MonitorEvent {
  StateChange change;
  MonitorCookie cookie{};
};

namespace proc {

/// With the longest cookie and owner.
inline constexpr size_t max_results = 2200;

template <class A, class R>
constexpr Procedure<A, R> locking(uint32_t number, std::string_view name) {
  return {nlm_program, nlm_version, number, name, {max_results, 0}, true};
}

template <class A, class R>
constexpr Procedure<A, R> monitoring(uint32_t number, std::string_view name) {
  return {nsm_program, nsm_version, number, name, xdr::max_extent<R>(), true};
}

inline constexpr auto test = locking<TestArguments, TestResults>(1, "TEST");
inline constexpr auto lock = locking<LockArguments, Results>(2, "LOCK");
inline constexpr auto cancel = locking<CancelArguments, Results>(3, "CANCEL");
inline constexpr auto unlock = locking<UnlockArguments, Results>(4, "UNLOCK");
inline constexpr auto granted = locking<TestArguments, Results>(5, "GRANTED");

/// Each of those five also exists as a message, which is answered by a call of its own.
inline constexpr uint32_t to_message = 5;
inline constexpr uint32_t to_response = 10;
inline constexpr auto granted_response = locking<Results, xdr::Void>(15, "GRANTED_RES");

/// It is no part of NLM, but Linux's status monitor calls no other procedure.
inline constexpr auto monitor_event = locking<MonitorEvent, xdr::Void>(16, "SM_NOTIFY");
inline constexpr auto share = locking<ShareArguments, ShareResults>(20, "SHARE");
inline constexpr auto unshare = locking<ShareArguments, ShareResults>(21, "UNSHARE");
inline constexpr auto nm_lock = locking<LockArguments, Results>(22, "NM_LOCK");
inline constexpr auto free_all = locking<StateChange, xdr::Void>(23, "FREE_ALL");

inline constexpr auto sm_null = monitoring<xdr::Void, xdr::Void>(0, "NULL");
inline constexpr auto sm_stat = monitoring<Text, MonitorResults>(1, "STAT");
inline constexpr auto sm_mon = monitoring<MonitorArguments, MonitorResults>(2, "MON");
inline constexpr auto sm_unmon = monitoring<MonitorId, uint32_t>(3, "UNMON");
inline constexpr auto sm_notify = monitoring<StateChange, xdr::Void>(6, "NOTIFY");

}  // namespace proc
}  // namespace rdmarpc::nlm

// With this RPC program a client names its session on each connection, and settles the calls of one
// that failed. docs/internals/sessions.md gives it in XDR.
#pragma once

#include <chrono>

#include "rdmarpc/rpc.h"

namespace rdmarpc::rpc::session {

inline constexpr uint32_t program = 0x2052444d;
inline constexpr uint32_t version = 1;

inline constexpr uint32_t max_serials = 512;
inline constexpr uint32_t max_xids = 128;

/// The id is random, and is the only proof of belonging to the session.
using Id = std::array<std::byte, 16>;
using Name = xdr::Bounded<std::string, 255>;

/// The client numbers its connections upwards. Of those up to `last`, it may still ask about the
/// ones in `wanted`.
struct Serials {
  uint64_t last = 0;
  xdr::Bounded<std::vector<uint64_t>, max_serials> wanted;
};

struct BindArguments {
  Id id{};
  uint64_t serial = 0;
  /// The client will have at most this many calls in flight on the connection.
  uint32_t window = 0;
  Name host_name;
  Name path;
  Serials serials;
};

struct BindResults {
  /// The incarnation is never 0. It changes when the server has lost the session: by a restart, or
  /// by expiry.
  uint64_t incarnation = 0;
  /// The server takes at most this many calls at once on the connection.
  uint32_t window = 0;
};

struct FenceArguments {
  uint64_t serial = 0;
  /// The client names the last RPC reply that it got on that connection, after the one to BIND.
  std::optional<uint32_t> last_reply_xid;
  xdr::Bounded<std::vector<uint32_t>, max_xids> xids;
  Serials serials;
};

enum class Fate : uint32_t {
  never_ran = 0,
  /// The call ran. If it is sent again within `replay_period`, it gets its reply and does not run.
  reply_kept = 1,
  /// The call is still running, so the client must ask again.
  running = 2,
  /// The call may have run, and is not running now.
  unknown = 3,
};

/// A client resends only in the first half of this period, which leaves the rest for the call to
/// reach the server.
inline constexpr std::chrono::minutes replay_period{10};

using FenceResults = xdr::Bounded<std::vector<Fate>, max_xids>;

inline constexpr auto null =
    Procedure<xdr::Void, xdr::Void>{program, version, 0, "NULL"}.as_idempotent();
inline constexpr auto bind =
    Procedure<BindArguments, BindResults>{program, version, 1, "BIND"}.as_idempotent();
/// FENCE closes another connection of the session for good, and tells what became of its calls.
inline constexpr auto fence =
    Procedure<FenceArguments, FenceResults>{program, version, 2, "FENCE"}.as_idempotent();
/// The session need not linger once its connections have closed.
inline constexpr auto end =
    Procedure<xdr::Void, xdr::Void>{program, version, 3, "END"}.as_idempotent();

}  // namespace rdmarpc::rpc::session

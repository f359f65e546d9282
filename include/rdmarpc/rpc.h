// The vocabulary of ONC RPC (RFC 5531), shared by servers and clients.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "rdmarpc/xdr.h"

namespace rdmarpc {

enum class AuthFlavor : uint32_t { none = 0, sys = 1, rpcsec_gss = 6 };

enum class AcceptStat : uint32_t {
  success = 0,
  prog_unavail = 1,
  prog_mismatch = 2,
  proc_unavail = 3,
  garbage_args = 4,
  system_err = 5,
};

enum class AuthStat : uint32_t {
  ok = 0,
  badcred = 1,
  rejectedcred = 2,
  badverf = 3,
  rejectedverf = 4,
  tooweak = 5,
  invalidresp = 6,
  failed = 7,
};

/// A view of a credential or verifier.
struct OpaqueAuth {
  AuthFlavor flavor = AuthFlavor::none;
  Bytes body;
};

/// An AUTH_SYS credential. It is only the caller's assertion.
struct AuthSys {
  uint32_t stamp = 0;
  std::string_view machine_name;
  uint32_t uid = 0;
  uint32_t gid = 0;
  uint32_t gid_count = 0;
  std::array<uint32_t, 16> gids{};

  std::span<const uint32_t> groups() const { return {gids.data(), gid_count}; }
};

/// A credential to send with calls.
struct Credential {
  AuthFlavor flavor = AuthFlavor::none;
  std::vector<std::byte> body;

  /// Throws InvalidArgument for over 16 groups or a machine name over 255 bytes.
  static Credential sys(const AuthSys& parameters);
  /// AUTH_SYS with this process's effective ids and first 16 groups.
  static Credential of_process();
};

struct CallHeader {
  uint32_t xid = 0;
  uint32_t program = 0;
  uint32_t version = 0;
  uint32_t procedure = 0;
  OpaqueAuth credential;
  OpaqueAuth verifier;
};

/// Describes a procedure once, for its server and its clients:
///
///   constexpr Procedure<Key, Value> get{.program = 0x20000001, .version = 1, .number = 1};
template <class Arguments, class Results>
struct Procedure {
  uint32_t program = 0;
  uint32_t version = 0;
  uint32_t number = 0;
  std::string_view name{};
  /// The largest results. A server reserves this much memory for each call and a client offers
  /// chunks of this size, both capped by the payload limit, so a tight bound is faster.
  xdr::Extent max_results = xdr::max_extent<Results>();
  /// Say true only if running it twice does no harm. A Session then sends it again when in doubt,
  /// and the server need not keep the reply for a retransmission.
  bool idempotent = false;

  /// Returns a copy marked idempotent: `constexpr auto get = Procedure<Key,
  /// Value>{...}.as_idempotent();`
  constexpr Procedure as_idempotent() const {
    return {program, version, number, name, max_results, true};
  }
};

}  // namespace rdmarpc

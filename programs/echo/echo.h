// The echo program, which moves bytes and does nothing with them. `rdmarpc ping` and
// `rdmarpc bench` call it.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "rdmarpc/program.h"

namespace rdmarpc::echo {

/// From the range that RFC 5531 leaves to local use.
inline constexpr uint32_t program_number = 0x20049001;
inline constexpr uint32_t version = 1;

struct ReadArguments {
  uint32_t size = 0;
  /// Asks for this seed's pattern. Absent: zeros, which cost the server nothing to produce.
  std::optional<uint64_t> seed{};
};

struct WriteArguments {
  xdr::Bulk data;
  /// Asks the server to compare `data` with this seed's pattern.
  std::optional<uint64_t> seed{};
};

struct WriteResults {
  uint32_t size = 0;
  /// False if a seed was given and the data was not its pattern.
  bool intact = true;
};

inline constexpr auto null =
    Procedure<xdr::Void, xdr::Void>{program_number, version, 0, "NULL"}.as_idempotent();
inline constexpr auto read =
    Procedure<ReadArguments, xdr::Bulk>{program_number, version, 1, "READ"}.as_idempotent();
inline constexpr auto write =
    Procedure<WriteArguments, WriteResults>{program_number, version, 2, "WRITE"}.as_idempotent();
inline constexpr auto echo =
    Procedure<xdr::Bulk, xdr::Bulk>{program_number, version, 3, "ECHO"}.as_idempotent();

/// The server's side: `server.add(echo::program())`.
Program program();

/// A pattern depends on its seed and on the offset, so that stale and misplaced bytes both show.
/// It is SplitMix64's output from that seed, as big-endian words.
void fill_pattern(std::span<std::byte> data, uint64_t seed);
bool is_pattern(Bytes data, uint64_t seed);

}  // namespace rdmarpc::echo

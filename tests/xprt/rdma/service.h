// The program that these suites serve.
#pragma once

#include <deque>
#include <optional>

#include "rdmarpc/program.h"
#include "tests/xprt/rdma/wire.h"

namespace rdmarpc::sim {

constexpr uint32_t program_number = 0x20000099;

/// Two items that are eligible for direct placement, and one that is not.
struct Items {
  xdr::Bulk first;
  uint32_t middle = 0;
  xdr::Bulk second;
  xdr::Opaque tail;
};

/// Returns its arguments.
constexpr auto mirror = Procedure<Items, Items>{program_number, 1, 1}.as_idempotent();
/// The same, with `middle` replaced by the number of this run.
constexpr Procedure<Items, Items> stamp{
    .program = program_number, .version = 1, .number = 2, .idempotent = false};
/// Like NFS's READ, of pattern(size), and its WRITE, which returns the size.
constexpr auto fetch = Procedure<uint32_t, xdr::Bulk>{program_number, 1, 3}.as_idempotent();
constexpr auto store = Procedure<xdr::Bulk, uint32_t>{program_number, 1, 4}.as_idempotent();
/// Returns a missing result and then its argument. If the first word is 1 the missing result
/// uses up a Write chunk.
constexpr uint32_t skip_number = 5;

/// The XDR of Items.
Data items(const Data& first, const Data& second = {}, const Data& tail = {}, uint32_t middle = 7);

struct Service {
  struct Held {
    Call call;
    Items results;
  };

  /// The Service outlives every use of it.
  Program program();
  /// Answers and forgets one of `held`.
  void answer(size_t index = 0);
  void answer_all();

  /// Asked by mirror and stamp, with their arguments, whether to put the call in `held`.
  std::function<bool(Call&, const Items&)> holds = [](Call&, const Items&) { return false; };
  void hold_all() {
    holds = [](Call&, const Items&) { return true; };
  }
  std::deque<Held> held;
  uint32_t runs = 0;
  /// Of the last mirror or stamp.
  std::optional<Peer> peer;
  /// Where the last fetch or store had its data.
  Bytes bulk;
};

}  // namespace rdmarpc::sim

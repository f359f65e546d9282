// The gateway's walk through NFS replies, COMPOUND above all. The first byte chooses the call.
#include "programs/gateway/binding.h"
#include "tests/fuzz/fuzz.h"

namespace rdmarpc::fuzz {
namespace {

using gateway::Walk;

constexpr uint32_t nfs = 100003;
constexpr std::array<CallHeader, 4> calls{
    {{1, nfs, 4, 1}, {1, nfs, 3, 6}, {1, nfs, 3, 5}, {1, nfs, 2, 6}}};

Buffer words(std::initializer_list<uint32_t> values) {
  Buffer bytes;
  for (const uint32_t value : values) {
    bytes = bytes + encoded(value);
  }
  return bytes;
}

/// Returns how many are bulk.
size_t check_pieces(std::span<const xdr::Piece> pieces, Bytes reply) {
  size_t place = 0;
  size_t bulk = 0;
  for (const xdr::Piece& piece : pieces) {
    require(piece.bytes.data() == reply.data() + place, "each piece follows the one before");
    if (piece.bulk) {
      require(std::ranges::equal(reply.subspan(place - 4, 4),
                                 encoded(static_cast<uint32_t>(piece.bytes.size()))),
              "data follows its length");
      ++bulk;
    }
    place += piece.bulk ? xdr::padded(piece.bytes.size()) : piece.bytes.size();
    require(place <= reply.size(), "a piece lies within the reply");
  }
  require(place == reply.size(), "the pieces are the whole reply");
  return bulk;
}

}  // namespace

void run(Bytes input) {
  if (input.empty()) {
    return;
  }
  const auto choice = std::to_integer<size_t>(input[0]);
  const CallHeader& call = calls[choice % calls.size()];
  const size_t chunks = choice / calls.size() % 8;
  const Buffer reply = words({1, 1, 0, 0, 0, 0}) + Buffer(input.begin() + 1, input.end());
  gateway::ReplyCutter cutter;
  if (cutter.cut(call, chunks, reply) != Walk::done) {
    return;
  }
  const size_t placed = check_pieces(cutter.pieces(), reply);
  require(placed <= chunks, "there is a chunk for each piece of data");
  if (placed != 0) {
    require(cutter.cut(call, placed - 1, reply) == Walk::done &&
                check_pieces(cutter.pieces(), reply) == placed - 1,
            "a result without a chunk stays in the reply");
  }
}

std::vector<Buffer> seeds() {
  const Buffer read = words({25, 0, 1, 5, 1, 0});
  std::vector<Buffer> all{octets({5}) + words({0, 0, 4, 1, 4, 7}),
                          octets({6}) + words({0, 0, 4, 7}),
                          octets({12}) + words({0, 0, 3}) + read + words({27, 0, 1, 0}) + read};
  // Zeros are a valid start for most results, and the fuzzer finds the rest.
  for (uint32_t operation = 3; operation <= 76; ++operation) {
    all.push_back(octets({8}) + words({0, 0, 3}) + read + words({operation}) + Buffer(64) + read);
  }
  return all;
}

}  // namespace rdmarpc::fuzz

#include "programs/nfs4/server/request_scan.h"

#include "fs/exports/restricted_handle.h"
#include "programs/nfs4/server/served_operations.h"

namespace rdmarpc::nfs4 {
namespace {

// The scan stops at a WRITE, so all later results get this many bytes. A READ or a READDIR after a
// WRITE therefore returns less.
constexpr size_t unscanned_results_size = 2048;
// No session allows more.
constexpr uint32_t most_scanned = ClientLimits().operations;

// Decodes as far as the operations would run, and gives the bound on their results. `is_whole` says
// whether it has reached the end.
size_t scan(xdr::Decoder& decoder, bool stops_at_write, bool& is_whole) {
  CompoundHeader header;
  decoder(header);
  size_t bound = 16 + header.tag.value.size();
  is_whole = false;
  for (uint32_t index = 0; index < header.operation_count; ++index) {
    uint32_t number = 0;
    const ServedOperation* const operation =
        decoder(number) ? find_operation(number, header.minor_version) : nullptr;
    if (operation == nullptr || operation->bound == nullptr || index == most_scanned ||
        (stops_at_write && number == op::write.number)) {
      return bound;
    }
    bound += operation->bound(decoder);
  }
  is_whole = decoder.ok();
  return bound;
}

// Clients name their file right after the SEQUENCE.
fs::Handle first_handle(Bytes arguments) {
  xdr::Decoder decoder(arguments);
  std::array<uint32_t, 2> numbers{};
  xdr::Bounded<xdr::Opaque, fs::Handle::max_size> given;
  if (!decoder(xdr::Opaque{}, uint32_t{}, uint32_t{}, numbers[0], SequenceArguments{}, numbers[1],
               given) ||
      numbers != std::array{op::sequence.number, op::putfh.number}) {
    return {};
  }
  fs::Handle handle{.size = static_cast<uint32_t>(given.value.bytes.size())};
  std::ranges::copy(given.value.bytes, handle.data.begin());
  return handle;
}

}  // namespace

size_t bound_results(Bytes arguments) {
  xdr::Decoder decoder(arguments);
  bool is_whole = false;
  const size_t bound = scan(decoder, true, is_whole);
  return bound + (is_whole ? 0 : unscanned_results_size);
}

bool has_valid_read_chunks(const Call& call) {
  xdr::Decoder decoder(call.arguments(), call.chunks().read);
  bool is_whole = false;
  if (!call.chunks().read.empty()) {
    scan(decoder, false, is_whole);
  }
  return !is_whole || decoder.complete();
}

uint64_t storage_domain(const fs::ExportTable& exports, Bytes arguments) {
  return exports.resolve_volume(first_handle(arguments)).storage_domain();
}

CallDescription describe_request(const fs::ExportTable& exports, Bytes arguments) {
  const fs::Handle handle = first_handle(arguments);
  return exports.resolve_volume(handle).describe(handle);
}

}  // namespace rdmarpc::nfs4

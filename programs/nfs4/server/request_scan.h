// What can be told of a COMPOUND before it runs. The arguments may be cut short or malformed.
#pragma once

#include "fs/exports/exports.h"
#include "rdmarpc/program.h"

namespace rdmarpc::nfs4 {

struct CompoundHeader {
  xdr::Bounded<std::string, 1024> tag{};
  uint32_t minor_version = 0;
  uint32_t operation_count = 0;
};

// These functions implement RawProcedure's `bound_results`, `storage_domain` and `describe`.

size_t bound_results(Bytes arguments);
uint64_t storage_domain(const fs::ExportTable& exports, Bytes arguments);
CallDescription describe_request(const fs::ExportTable& exports, Bytes arguments);

/// Whether each Read chunk holds a DDP-eligible data item (RFC 8267 6.1).
bool has_valid_read_chunks(const Call& call);

}  // namespace rdmarpc::nfs4

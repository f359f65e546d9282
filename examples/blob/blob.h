// A store of named blobs in memory: the protocol, for the server and its clients.
#pragma once

#include <rdmarpc/rpc.h>

#include <optional>
#include <string>

namespace blob {

constexpr uint32_t program = 0x20424c42;
constexpr uint32_t version = 1;
constexpr size_t max_size = size_t{1} << 20;

using Name = rdmarpc::xdr::Bounded<std::string, 255>;
using Data = rdmarpc::xdr::Bounded<rdmarpc::xdr::Bulk, max_size>;

struct Blob {
  Name name;
  Data data;
};

constexpr rdmarpc::Procedure<Blob, rdmarpc::xdr::Void> put{program, version, 1, "PUT"};
constexpr auto get =
    rdmarpc::Procedure<Name, std::optional<Data>>{program, version, 2, "GET"}.as_idempotent();

}  // namespace blob

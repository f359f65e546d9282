#include "programs/gateway/binding.h"

#include "programs/nfs3/protocol.h"
#include "rpc/message.h"

namespace rdmarpc::gateway {
namespace {

constexpr uint32_t nfs4_compound = 1;

// A flavor that is not known here may wrap the body too.
bool is_plain(const OpaqueAuth& credential) {
  constexpr AuthFlavor auth_dh{3};
  if (credential.flavor != AuthFlavor::rpcsec_gss) {
    return credential.flavor <= auth_dh;
  }
  constexpr uint32_t gss_data = 0;
  constexpr uint32_t service_none = 1;
  uint32_t version = 0;
  uint32_t procedure = 0;
  uint32_t sequence = 0;
  uint32_t service = 0;
  return xdr::Decoder(credential.body)(version, procedure, sequence, service) &&
         procedure == gss_data && service == service_none;
}

bool is_plain_nfs(const CallHeader& call) {
  return call.program == nfs3::nfs_program && is_plain(call.credential);
}

// Versions 2 and 3 number READ and READLINK alike, and both end their results with the data.
Walk find_legacy_data(const CallHeader& call, Bytes results, std::vector<Bytes>& found) {
  const bool is_read = call.procedure == nfs3::proc::read.number;
  if (!is_read && call.procedure != nfs3::proc::readlink.number) {
    return Walk::done;
  }
  xdr::Decoder decoder(results);
  if (uint32_t status = 0; decoder(status) && status == 0) {
    if (call.version == 3) {
      decoder(nfs3::PostOpAttributes{});
    }
    if (is_read && call.version == 3) {
      decoder(uint32_t{}, uint32_t{});  // The count and the eof flag are skipped.
    } else if (is_read) {
      decoder(std::array<uint32_t, 17>{});  // An fattr is skipped.
    }
    if (xdr::Opaque data; decoder(data)) {
      found.push_back(data.bytes);
    }
  }
  return decoder.ok() ? Walk::done : Walk::malformed;
}

Walk find_data(const CallHeader& call, Bytes results, size_t wanted, std::vector<Bytes>& found) {
  if (call.version == 2 || call.version == 3) {
    return find_legacy_data(call, results, found);
  }
  return call.version == 4 && call.procedure == nfs4_compound
             ? find_compound_data(results, wanted, found)
             : Walk::done;
}

// The dispatcher has checked that no chunk lies in the header, so there is a word before each.
bool follows_its_length(Bytes chunk) {
  uint32_t length = 0;
  xdr::Decoder({chunk.data() - sizeof length, sizeof length})(length);
  return chunk.size() >= length && chunk.size() <= xdr::padded(length);
}

template <class Arguments>
bool decodes_as(const Call& call) {
  Arguments arguments;
  return call.decode(arguments);
}

}  // namespace

bool has_sound_chunks(const Call& call) {
  const std::span<const Bytes> chunks = call.chunks().read;
  const CallHeader& header = call.header();
  if (chunks.empty() || !is_plain_nfs(header)) {
    return true;
  }
  if (header.version != 3) {
    return std::ranges::all_of(chunks, follows_its_length);
  }
  if (header.procedure == nfs3::proc::write.number) {
    return decodes_as<nfs3::WriteArguments>(call);
  }
  return header.procedure == nfs3::proc::symlink.number && decodes_as<nfs3::SymlinkArguments>(call);
}

Walk ReplyCutter::cut(const CallHeader& call, size_t write_chunks, Bytes reply) {
  xdr::Decoder decoder(reply);
  const Status::Code code = rpc::decode_reply(decoder).code;
  if (code == Status::Code::bad_reply || reply.size() % 4 != 0) {
    return Walk::malformed;
  }
  data_.clear();
  if (write_chunks != 0 && code == Status::Code::ok && is_plain_nfs(call)) {
    if (const Walk walk = find_data(call, decoder.rest(), write_chunks, data_);
        walk != Walk::done) {
      return walk;
    }
  }
  pieces_.clear();
  for (const Bytes data : data_) {
    const auto offset = static_cast<size_t>(data.data() - reply.data());
    pieces_.push_back({reply.first(offset), false});
    pieces_.push_back({data, true});
    reply = reply.subspan(offset + xdr::padded(data.size()));
  }
  if (!reply.empty()) {
    pieces_.push_back({reply, false});
  }
  return Walk::done;
}

}  // namespace rdmarpc::gateway

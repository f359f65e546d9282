// The headers of calls and replies, AUTH_SYS, and record marking.
#include "rpc/auth_sys.h"
#include "rpc/message.h"
#include "rpc/record.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/script.h"

namespace rdmarpc::fuzz {
namespace {

Buffer call_bytes(const CallHeader& header) {
  return written([&](xdr::Encoder& encoder) { rpc::encode_call(encoder, header); });
}

void check_auth_sys(Bytes body) {
  AuthSys parameters;
  const bool sound = rpc::decode_auth_sys(body, parameters);
  require(parameters.gid_count <= parameters.gids.size(), "the groups stay within their array");
  if (sound) {
    const Credential credential = Credential::sys(parameters);
    AuthSys again;
    require(rpc::decode_auth_sys(credential.body, again) && again.uid == parameters.uid &&
                again.gids == parameters.gids && again.machine_name == parameters.machine_name,
            "a credential survives a round trip");
  }
}

void check_call(Bytes message) {
  xdr::Decoder decoder(message);
  CallHeader header;
  if (rpc::decode_call(decoder, header) != rpc::CallFault::none) {
    return;
  }
  check_auth_sys(header.credential.body);
  const Buffer bytes = call_bytes(header);
  require(bytes.size() + decoder.rest().size() == message.size(),
          "the arguments follow the header");
  xdr::Decoder again(bytes);
  require(rpc::decode_call(again, header) == rpc::CallFault::none && call_bytes(header) == bytes,
          "a call survives a round trip");
}

void check_reply(Bytes message) {
  xdr::Decoder decoder(message);
  const Status status = rpc::decode_reply(decoder);
  require(!status.message().empty(), "every status can be put into words");
  require(!status.ok() || (rpc::peek(message)->type == rpc::MsgType::reply &&
                           message.size() - decoder.rest().size() >= rpc::reply_header_size),
          "only a whole reply succeeds");
}

std::vector<Buffer> records_in(Bytes stream, size_t piece_size) {
  std::vector<Buffer> records(1);
  rpc::RecordReader reader;
  for (Script pieces(stream); !pieces.empty();) {
    Bytes piece = pieces.bytes(piece_size);
    while (reader.read_marks(piece) && (reader.complete() || !piece.empty())) {
      const Bytes data = piece.first(std::min(piece.size(), reader.fragment_left()));
      records.back().insert(records.back().end(), data.begin(), data.end());
      reader.consume(data.size());
      piece = piece.subspan(data.size());
      if (reader.complete()) {
        require(reader.size() == records.back().size(), "a record is as long as its marks say");
        records.emplace_back();
        reader.next_record();
      }
    }
  }
  return records;
}

}  // namespace

void run(Bytes input) {
  check_call(input);
  check_reply(input);
  check_auth_sys(input);
  require(records_in(input, input.size()) == records_in(input, input.size() % 7 + 1),
          "records do not depend on how the stream is cut");
}

std::vector<Buffer> seeds() {
  const Credential sys = Credential::sys({.machine_name = "host", .uid = 1, .gid_count = 16});
  return {
      sys.body,
      call_bytes({1, 2, 3, 4, {sys.flavor, sys.body}}),
      written([](xdr::Encoder& out) { rpc::encode_accepted(out, 1, AcceptStat::prog_mismatch); }),
      written([](xdr::Encoder& out) { rpc::encode_auth_error(out, 1, AuthStat::tooweak); }),
      encoded(4U, 1U, 0U, rpc::last_fragment | 4, 2U, rpc::last_fragment),
  };
}

}  // namespace rdmarpc::fuzz

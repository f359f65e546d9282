#pragma once

#include <string>

namespace google::protobuf {
class Message;
}

namespace rdmarpc::cmd {

/// Returns one line, with the field names of admin.proto. It omits only an absent `optional` field.
/// Protobuf's own printer cannot do this: it quotes every 64-bit count, which the manual promises
/// as a number. A google.protobuf.Struct would round counts above 2^53, and shuffle the fields.
std::string json_line(const google::protobuf::Message& message);

}  // namespace rdmarpc::cmd

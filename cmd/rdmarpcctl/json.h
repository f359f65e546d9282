#pragma once

#include <string>

namespace google::protobuf {
class Message;
}

namespace rdmarpc::cmd {

/// One line, with the field names of admin.proto. Only an absent `optional` field is left out.
/// Protobuf's own printer would quote every 64-bit count, and shuffle the keys of maps.
std::string json_line(const google::protobuf::Message& message);

}  // namespace rdmarpc::cmd

// Runs Wireshark's command-line tools, and throws Error if one fails.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace rdmarpc::interop {

/// For each field, its values in one packet or in many, in order.
using Fields = std::map<std::string, std::vector<std::string>>;
using Numbers = std::vector<uint64_t>;

/// One entry for each packet.
std::vector<Fields> dissect(const std::string& capture, const std::vector<std::string>& fields);
Fields merged(const std::vector<Fields>& packets);
Numbers numbers(const std::vector<std::string>& values);
/// Every packet's whole tree, for verdicts that are not fields.
std::string dissect_fully(const std::string& capture);

struct Segment {
  bool from_client;
  std::string bytes;
};

/// Makes a capture of one TCP connection to port 20049.
void write_capture(const std::string& capture, const std::vector<Segment>& segments);

}  // namespace rdmarpc::interop

#include "mgmt/text.h"

#include <charconv>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::mgmt {

std::string printable_message(std::string_view message) {
  std::string result;
  for (size_t end = message.find('\\'); end != message.npos; end = message.find('\\')) {
    result += escaped(message.substr(0, end)) + '\\';
    message.remove_prefix(end + 1);
  }
  return result + escaped(message);
}

std::string unescaped(std::string_view text) {
  std::string result;
  for (std::string_view rest = text; !rest.empty();) {
    auto byte = static_cast<unsigned char>(rest[0]);
    const size_t length = byte == '\\' ? 4 : 1;
    if (byte == '\\' && (rest.size() < length || rest[1] != 'x' ||
                         std::from_chars(&rest[2], &rest[3] + 1, byte, 16).ptr != &rest[3] + 1)) {
      throw InvalidArgument(fmt::format("'{}' has a bad escape; write a backslash as \\x5c",
                                        printable_message(text)));
    }
    if (byte == 0) {
      throw InvalidArgument(fmt::format("'{}' has a NUL; leave it out", printable_message(text)));
    }
    result += static_cast<char>(byte);
    rest.remove_prefix(length);
  }
  return result;
}

}  // namespace rdmarpc::mgmt

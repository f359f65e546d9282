#include "mgmt/text.h"

#include <array>
#include <bit>
#include <charconv>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::mgmt {
namespace {

/// The length of the first character, or 0 if it must be escaped.
size_t safe_length(std::string_view text) {
  const auto lead = static_cast<unsigned char>(text[0]);
  if (lead < 0x80) {
    return lead >= 0x20 && lead != 0x7f ? 1 : 0;
  }
  const auto length = static_cast<size_t>(std::countl_one(lead));
  if (length < 2 || length > 4 || length > text.size()) {
    return 0;
  }
  uint32_t code = lead & (0x7fU >> length);
  for (const char next : text.substr(1, length - 1)) {
    if ((next & 0xc0) != 0x80) {
      return 0;
    }
    code = code << 6 | (next & 0x3f);
  }
  // Below these lie overlong forms and the C1 controls.
  constexpr std::array<uint32_t, 3> least{0xa0, 0x800, 0x10000};
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  const bool layout = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return code < least[length - 2] || code > 0x10ffff || surrogate || layout ? 0 : length;
}

std::string escape(std::string_view text, bool backslashes) {
  std::string result;
  while (!text.empty()) {
    const size_t length = backslashes && text[0] == '\\' ? 0 : safe_length(text);
    if (length == 0) {
      result += fmt::format("\\x{:02x}", static_cast<unsigned char>(text[0]));
      text.remove_prefix(1);
    } else {
      result += text.substr(0, length);
      text.remove_prefix(length);
    }
  }
  return result;
}

}  // namespace

std::string printable(std::string_view raw) { return escape(raw, true); }

std::string printable_message(std::string_view message) { return escape(message, false); }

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

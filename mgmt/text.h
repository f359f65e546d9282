// Text that is safe for a terminal, a protobuf string and a Prometheus label.
#pragma once

#include <string>
#include <string_view>

namespace rdmarpc::mgmt {

/// Works like escaped(), but for an Error's text, in which backslashes already begin escapes.
std::string printable_message(std::string_view message);

/// Undoes escaped(). Throws InvalidArgument for another use of a backslash, and for a NUL, at
/// which the system would cut a path short.
std::string unescaped(std::string_view text);

}  // namespace rdmarpc::mgmt

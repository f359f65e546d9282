#include "cmd/common/setting.h"

#include <algorithm>

#include "base/log.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {

void Text::parse(std::string_view text, std::string& value) {
  if (text.empty()) {
    throw InvalidArgument("it is empty; give it a value");
  }
  value = text;
}

size_t Choice::index_of(std::string_view text) const {
  const std::vector<std::string_view> names = split(placeholder, '|');
  const auto found = std::ranges::find(names, text);
  if (found == names.end()) {
    throw InvalidArgument(
        fmt::format("'{}' is unknown; write one of {}", escaped(text), placeholder));
  }
  return found - names.begin();
}

Setting setting(const char* name, bool& value, const char* help) {
  Setting result = setting(name, value, Choice{"off|on"}, help);
  result.placeholder.clear();
  return result;
}

}  // namespace rdmarpc::cmd

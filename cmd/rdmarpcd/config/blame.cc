// The library's checks see a whole Config and know no lines. So the line at fault is found by
// leaving out one line at a time, until the error goes away or changes.
#include "cmd/rdmarpcd/config/blame.h"

#include "base/log.h"
#include "cmd/rdmarpcd/config/keys.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

/// Later entries of a list may cause the same error, and so hide that the first is at fault.
enum class LeaveOut { one_entry, later_entries_too };

std::string error_of(const ConfigCheck& test, const Config& config) {
  try {
    test(config);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

/// A key that is not a list counts as one entry, and is reset to its default.
Config without_entry(Config config, const std::string& name, size_t index, LeaveOut extent) {
  const Keys keys(config);
  if (const Key& key = keys.at(name); key.repeatable) {
    key.list.erase(index, extent == LeaveOut::one_entry ? index + 1 : key.list.size());
  } else {
    Config defaults;
    keys.take(name, Keys(defaults));
  }
  return config;
}

/// Returns "FILE:LINE: KEY: ", or an empty string if no line makes a difference.
std::string line_at_fault(const std::string& message, const ConfigCheck& test, Config config,
                          std::string_view suspect, LeaveOut extent) {
  const Keys keys(config);
  std::string found;
  for (const auto& [name, origin] : config.origins) {
    // An exports file adds its entries even to a list from the command line.
    const bool may_have_lines = origin.kind == Origin::Kind::file || name == "export";
    if (!may_have_lines || (!suspect.empty() && name != suspect)) {
      continue;
    }
    const Key& key = keys.at(name);
    for (size_t index = key.repeatable ? key.list.size() : 1; index-- > 0;) {
      const Origin& place = key.repeatable ? key.list.origin(index) : origin;
      if (place.kind != Origin::Kind::file) {
        continue;
      }
      const std::string other = error_of(test, without_entry(config, name, index, extent));
      if (other.empty() || (other != message && found.empty())) {
        found = fmt::format("{}: {}: ", escaped(place.line), name);
      }
      if (other.empty()) {
        return found;
      }
    }
  }
  return found;
}

}  // namespace

void check_and_blame(const ConfigCheck& test, const Config& config, std::string_view suspect) {
  const auto with_line = [&](const std::string& message) {
    std::string line = line_at_fault(message, test, config, suspect, LeaveOut::one_entry);
    if (line.empty()) {
      line = line_at_fault(message, test, config, suspect, LeaveOut::later_entries_too);
    }
    return line + message;
  };
  try {
    test(config);
  } catch (const InvalidArgument& error) {
    throw InvalidArgument(with_line(error.what()));
  } catch (const Error& error) {
    throw Error(with_line(error.what()));
  }
}

}  // namespace rdmarpc::cmd

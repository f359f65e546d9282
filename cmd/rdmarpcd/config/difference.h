#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "cmd/rdmarpcd/config/config.h"

namespace rdmarpc::cmd {

/// The names of the keys whose values differ, in the order of `rdmarpcctl config`.
struct Difference {
  std::vector<std::string> live;
  std::vector<std::string> need_restart;
  /// These are also in `live`. An operator had set them, and the new value undoes that.
  std::vector<std::string> undone;
};

/// Compares values, and not their origins. The key `changed_anyway` always counts as different.
Difference compare(Config before, Config after, std::string_view changed_anyway = {});

}  // namespace rdmarpc::cmd

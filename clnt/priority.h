#pragma once

#include <string_view>

#include "rdmarpc/session.h"

namespace rdmarpc::clnt {

/// A path on plain TCP is a fallback, unless it states a priority.
inline unsigned priority_of(const Path& path, std::string_view scheme) {
  return path.priority.value_or(transport_traits(scheme).netid == "tcp" ? 1 : 0);
}

}  // namespace rdmarpc::clnt

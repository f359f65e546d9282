#pragma once

#include <string_view>

#include "rdmarpc/session.h"

namespace rdmarpc::clnt {

/// This returns the priority that a session gives a path, whose URL has this scheme.
inline unsigned priority_of(const Path& path, std::string_view scheme) {
  return path.priority.value_or(transport_traits(scheme).netid == "tcp" ? 1 : 0);
}

}  // namespace rdmarpc::clnt

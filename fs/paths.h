// The paths by which clients name exports.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rdmarpc::fs {

/// This is the longest path that the MOUNT protocol can carry.
inline constexpr uint32_t max_export_path = 1024;

/// The names in a path, without "." but with "..".
inline std::vector<std::string> names_in_path(std::string_view path) {
  std::vector<std::string> names;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (!name.empty() && name != ".") {
      names.emplace_back(name);
    }
  }
  return names;
}

/// The names in an absolute path, with "." and ".." worked out as text.
inline std::vector<std::string> split_path(std::string_view path) {
  std::vector<std::string> names;
  for (std::string& name : names_in_path(path)) {
    if (name == "..") {
      names.resize(std::max<size_t>(names.size(), 1) - 1);
    } else {
      names.push_back(std::move(name));
    }
  }
  return names;
}

/// `path` relative to `top`, if it lies below `top`. Both must be absolute and normalized, as the
/// kernel reports paths.
inline std::optional<std::string_view> path_below(std::string_view top, std::string_view path) {
  const size_t slash = top == "/" ? 0 : top.size();
  if (top.empty() || path.size() <= slash + 1 || !path.starts_with(top) || path[slash] != '/') {
    return std::nullopt;
  }
  return path.substr(slash + 1);
}

inline std::string joined_path(const std::string& top, const std::string& below) {
  return top + (below.empty() || top.ends_with('/') ? "" : "/") + below;
}

inline bool is_prefix(const std::vector<std::string>& start, const std::vector<std::string>& path) {
  return start.size() <= path.size() && std::equal(start.begin(), start.end(), path.begin());
}

}  // namespace rdmarpc::fs

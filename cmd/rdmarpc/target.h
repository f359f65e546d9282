// Paths to a server, as they are written on the command line.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rdmarpc/session.h"

namespace rdmarpc::cmd {

/// URL[,source=ADDRESS][,priority=N][,URL...][/PATH]
struct Target {
  std::vector<Path> paths;
  /// The PATH, which is taken literally. Empty, or starts with a slash.
  std::string file;

  /// Throws InvalidArgument.
  static Target parse(std::string_view text);
  std::string to_string() const;
  /// The file by way of the first path, which is how messages name it.
  Url url() const;
};

/// The format of a setting.
struct SourceAddress {
  std::string placeholder = "ADDRESS";

  static void parse(std::string_view text, Address& value);
  static std::string print(const Address& value) { return value.host(); }
};

/// Its URL, and its source if it has one.
std::string path_name(const Path& path);
/// The one that a Session gives it.
unsigned priority_of(const Path& path);
/// Why it is down, or last was.
std::string trouble(const PathStatus& status);

}  // namespace rdmarpc::cmd

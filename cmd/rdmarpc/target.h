// Paths to a server, as they are written on the command line.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "rdmarpc/session.h"

namespace rdmarpc::cmd {

/// URL[,source=ADDRESS][,priority=N][,URL...][/PATH], or HOST:[/PATH] for TCP.
struct Target {
  std::vector<Path> paths;
  /// This is the PATH, taken literally. It is empty or starts with a slash.
  std::string file;

  /// Throws InvalidArgument.
  static Target parse(std::string_view text);
  std::string to_string() const;
  /// Returns the file's URL on the first path, which is how messages name it.
  Url url() const;
};

/// The format of a setting whose value is a local address.
struct SourceAddress {
  std::string placeholder = "ADDRESS";

  static void parse(std::string_view text, Address& value);
  static std::string print(const Address& value) { return value.host(); }
};

/// Returns the path's URL, and its source if it has one.
std::string path_name(const Path& path);
/// Returns the priority that a Session gives the path.
unsigned priority_of(const Path& path);
/// Says why the path is down, or why it last was.
std::string last_failure(const PathStatus& status);

}  // namespace rdmarpc::cmd

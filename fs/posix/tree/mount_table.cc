#include "fs/posix/tree/mount_table.h"

#include <sys/sysmacros.h>

#include <cerrno>
#include <charconv>
#include <fstream>
#include <sstream>

namespace rdmarpc::fs::posix {
namespace {

// The kernel writes white space and backslashes as a backslash and three octal digits.
std::string unescaped_field(std::string_view field) {
  std::string text;
  for (size_t at = 0; at < field.size(); ++at) {
    auto code = static_cast<unsigned char>(field[at]);
    if (code == '\\' && at + 3 < field.size()) {
      std::from_chars(field.data() + at + 1, field.data() + at + 4, code, 8);
      at += 3;
    }
    text += static_cast<char>(code);
  }
  return text;
}

}  // namespace

Result<std::vector<MountLine>> read_mount_table() {
  std::ifstream table("/proc/self/mountinfo");
  if (!table) {
    return from_errno(errno);
  }
  std::vector<MountLine> lines;
  for (std::string text; std::getline(table, text);) {
    std::istringstream fields(text);
    MountLine& line = lines.emplace_back();
    std::string skipped;
    unsigned major_number = 0;
    unsigned minor_number = 0;
    char colon = 0;
    fields >> line.id >> line.parent >> major_number >> colon >> minor_number;
    line.device = makedev(major_number, minor_number);
    // Only a space ends a path, which may hold other kinds of white space.
    std::getline(std::getline(fields.ignore(), line.root, ' '), line.path, ' ');
    line.path = unescaped_field(line.path);
    while (fields >> skipped && skipped != "-") {
    }
    fields >> line.type;
    line.options = text.substr(text.rfind(' ') + 1);
  }
  return lines;
}

}  // namespace rdmarpc::fs::posix

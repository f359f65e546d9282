// The table of contents of an uncompressed tar archive, in GNU's format or ustar.
#pragma once

#include <rdmarpc/error.h>
#include <rdmarpc/fs/types.h>

#include <filesystem>
#include <fstream>
#include <map>
#include <numeric>

namespace fs = rdmarpc::fs;

struct Member {
  fs::Attributes attributes{.type = fs::FileType::directory, .mode = 0755};
  uint64_t parent = 1;
  std::map<std::string, uint64_t> children{};
  uint64_t data_offset = 0;
  std::string link_target{};
};

/// The members by their inode numbers. The root has number 1.
class Archive : public std::map<uint64_t, Member> {
 public:
  explicit Archive(const std::string& path) {
    (*this)[1].attributes.inode = 1;
    const uint64_t file_size = std::filesystem::file_size(path);
    std::ifstream file(path, std::ios::binary);
    std::map<char, std::string> long_names;
    for (std::string header(512, 0); file.read(header.data(), 512) && header[0] != 0;) {
      const auto text = [&](size_t at, size_t most) {
        return std::string(header.substr(at, most).c_str());  // NOLINT: it ends at the first NUL
      };
      const auto number = [&](size_t at, size_t most) {
        if ((header[at] & 0x80) == 0) {
          return std::strtoull(text(at, most).c_str(), nullptr, 8);
        }
        unsigned long long large = 0;  // GNU tar writes these in base 256.
        for (const char digit : header.substr(at + 1, most - 1)) {
          large = large << 8 | static_cast<unsigned char>(digit);
        }
        return large;
      };
      // Incremental archives have a type of their own for directories, and old ones for files.
      const char given = header[156];
      const char type = given == 'D' ? '5' : given == 0 || given == '7' ? '0' : given;
      if (text(257, 5) != "ustar" || type == 'x' || type == 'S') {
        throw rdmarpc::Error(path + " is not a plain archive; make it with tar --format=gnu");
      }
      const uint64_t size = number(124, 12);
      const auto start = static_cast<uint64_t>(file.tellg());
      if (number(148, 8) != checksum(header) || size > file_size - start) {
        throw rdmarpc::Error(path + " is damaged or cut short; name a whole tar archive");
      }
      if (type == 'L' || type == 'K') {  // It holds the next member's name or link target.
        std::getline(file, long_names[type], '\0');
      } else {
        const std::string prefix = header[262] == 0 ? text(345, 155) + "/" : "";
        const std::string name = long_names.emplace('L', prefix + text(0, 100)).first->second;
        const std::string link = long_names.emplace('K', text(157, 100)).first->second;
        long_names.clear();
        if (type == '1') {
          add_hard_link(name, link);
        } else if ((type == '0' || type == '2' || type == '5') &&
                   (free_name(name) || type == '5')) {
          Member& member = at(number_of(name));
          member.data_offset = start;
          member.link_target = link;
          fs::Attributes& made = member.attributes;
          made.type = type == '0'   ? fs::FileType::regular
                      : type == '2' ? fs::FileType::symlink
                                    : fs::FileType::directory;
          made.mode = static_cast<uint32_t>(number(100, 8) & 07777);
          made.uid = static_cast<uint32_t>(number(108, 8));
          made.gid = static_cast<uint32_t>(number(116, 8));
          made.used = made.size = type == '2' ? link.size() : size;
          made.atime = made.mtime = made.ctime = {static_cast<int64_t>(number(136, 12))};
        }
      }
      file.seekg(static_cast<std::streamoff>(start + (size + 511) / 512 * 512));
    }
    if (!file) {
      throw rdmarpc::Error("cannot read " + path + " to its end; name a whole tar archive");
    }
  }

 private:
  /// The checksum's own field counts as spaces.
  static unsigned checksum(std::string header) {
    header.replace(148, 8, 8, ' ');
    return std::accumulate(header.begin(), header.end(), 0U,
                           [](unsigned sum, unsigned char byte) { return sum + byte; });
  }

  static bool is_name(const std::string& name) {
    return !name.empty() && name != "." && name != "..";
  }
  bool is_directory(uint64_t number) const {
    return at(number).attributes.type == fs::FileType::directory;
  }

  /// Each missing component of the path is added as a directory.
  uint64_t number_of(const std::filesystem::path& path) {
    uint64_t current = 1;
    for (const auto& name : path.relative_path()) {
      if (is_name(name)) {
        const auto [entry, is_new] = at(current).children.emplace(name, size() + 1);
        if (is_new) {
          (*this)[entry->second].parent = current;
          at(entry->second).attributes.inode = entry->second;
        }
        current = entry->second;
      }
    }
    return current;
  }

  /// A later member replaces a file of the same name, but hard links to that file keep it. Returns
  /// false, and changes nothing, if a directory has the name.
  bool free_name(const std::filesystem::path& name) {
    auto& siblings = at(number_of(name.parent_path())).children;
    const auto found = siblings.find(name.filename());
    if (found == siblings.end() || is_directory(found->second)) {
      return found == siblings.end() && is_name(name.filename());
    }
    --at(found->second).attributes.links;
    siblings.erase(found);
    return true;
  }

  void add_hard_link(const std::filesystem::path& name, const std::filesystem::path& original) {
    const auto& candidates = at(number_of(original.parent_path())).children;
    // A link to a member that was left out, such as a device, is left out too.
    const auto found = candidates.find(original.filename());
    const uint64_t number = found != candidates.end() ? found->second : 1;
    if (!is_directory(number) && free_name(name)) {
      at(number_of(name.parent_path())).children[name.filename()] = number;
      ++at(number).attributes.links;
    }
  }
};

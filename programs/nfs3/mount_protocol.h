// The MOUNT version 3 protocol (RFC 1813 appendix I). Its status codes are a subset of NFS's.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "programs/nfs3/protocol.h"

namespace rdmarpc::nfs3 {

inline constexpr uint32_t max_mount_path = 1024;
using MountPath = xdr::Bounded<std::string, max_mount_path>;

struct Mounted {
  Handle handle;
  std::vector<AuthFlavor> flavors;
};
using MountResults = Results<xdr::Void, Mounted>;

struct MountEntry {
  std::string host;
  std::string path;

  auto operator<=>(const MountEntry& other) const = default;
};

struct ExportEntry {
  std::string path;
  xdr::List<std::string> groups;
};

/// The names in an absolute path, with "." and ".." worked out as text.
inline std::vector<std::string> split_path(std::string_view path) {
  std::vector<std::string> names;
  while (!path.empty()) {
    const std::string_view name = path.substr(0, path.find('/'));
    path.remove_prefix(std::min(name.size() + 1, path.size()));
    if (name == "..") {
      names.resize(std::max<size_t>(names.size(), 1) - 1);
    } else if (!name.empty() && name != ".") {
      names.emplace_back(name);
    }
  }
  return names;
}

inline bool is_prefix(const std::vector<std::string>& start, const std::vector<std::string>& path) {
  return start.size() <= path.size() && std::equal(start.begin(), start.end(), path.begin());
}

namespace proc {

template <class A, class R>
constexpr Procedure<A, R> mounting(uint32_t number, std::string_view name, size_t bound) {
  return {mount_program, mount_version, number, name, {bound, 0}, true};
}

inline constexpr size_t max_mount_list = 512 << 10;

inline constexpr auto mnt = mounting<MountPath, MountResults>(1, "MNT", small);
inline constexpr auto dump = mounting<xdr::Void, xdr::List<MountEntry>>(2, "DUMP", max_mount_list);
inline constexpr auto umnt = mounting<MountPath, xdr::Void>(3, "UMNT", 0);
inline constexpr auto umntall = mounting<xdr::Void, xdr::Void>(4, "UMNTALL", 0);
inline constexpr auto exports =
    mounting<xdr::Void, xdr::List<ExportEntry>>(5, "EXPORT", max_mount_list);

}  // namespace proc
}  // namespace rdmarpc::nfs3

// The MOUNT version 3 protocol (RFC 1813 appendix I). Its status codes are a subset of NFS's.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "fs/paths.h"
#include "programs/nfs3/protocol.h"

namespace rdmarpc::nfs3 {

using rdmarpc::fs::is_prefix;
using rdmarpc::fs::split_path;

inline constexpr uint32_t max_mount_path = rdmarpc::fs::max_export_path;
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

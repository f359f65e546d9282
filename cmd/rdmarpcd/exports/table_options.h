#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "rdmarpc/fs/export.h"

namespace rdmarpc::cmd {

/// The options of one client in exports(5), which start with the defaults given there.
struct ExportsFileOptions {
  /// A later option overrides an earlier one. `path` is the export's. Throws InvalidArgument.
  void apply(std::string_view list, const std::string& path);

  fs::ClientRule rule_for(std::string hosts) const;
  std::optional<uint64_t> fsid() const { return fsid_number ? fsid_number : fsid_of_uuid; }

  bool read_only = true;
  bool secure = true;
  bool insecure_rdma = false;
  bool root_squash = true;
  bool all_squash = false;
  std::optional<uint32_t> anonymous_uid;
  std::optional<uint32_t> anonymous_gid;
  bool cross_mounts = false;
  bool hidden = true;
  bool mountpoint = false;
  bool delegations = false;
  std::optional<uint64_t> fsid_number;
  std::optional<uint64_t> fsid_of_uuid;
};

}  // namespace rdmarpc::cmd

#pragma once

#include <cstdint>
#include <memory>

#include "fs/activity/activity.h"
#include "fs/exports/exports.h"
#include "rdmarpc/program.h"

namespace rdmarpc::nfs3 {

Program make_nfs_program(const std::shared_ptr<const fs::ExportTable>& exports,
                         const std::shared_ptr<fs::Activity>& activity, uint32_t transfer_size);
Program make_acl_program(const std::shared_ptr<const fs::ExportTable>& exports,
                         const std::shared_ptr<fs::Activity>& activity);
Program make_mount_program(const std::shared_ptr<const fs::ExportTable>& exports);

}  // namespace rdmarpc::nfs3

#pragma once

#include <cstdint>
#include <memory>

#include "rdmarpc/program.h"

namespace rdmarpc::nfs3 {

class ExportTable;

Program make_nfs_program(const std::shared_ptr<const ExportTable>& exports, uint32_t transfer_size);
Program make_mount_program(const std::shared_ptr<const ExportTable>& exports);

}  // namespace rdmarpc::nfs3

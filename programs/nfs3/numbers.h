#pragma once

#include <cstdint>

namespace rdmarpc::nfs3 {

inline constexpr uint32_t nfs_program = 100003;
inline constexpr uint32_t nfs_version = 3;
inline constexpr uint32_t mount_program = 100005;
inline constexpr uint32_t mount_version = 3;

}  // namespace rdmarpc::nfs3

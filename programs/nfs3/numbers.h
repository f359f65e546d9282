#pragma once

#include <cstdint>

namespace rdmarpc::nfs3 {

inline constexpr uint32_t nfs_program = 100003;
inline constexpr uint32_t nfs_version = 3;
inline constexpr uint32_t acl_program = 100227;
inline constexpr uint32_t acl_version = 3;
inline constexpr uint32_t mount_program = 100005;
inline constexpr uint32_t mount_version = 3;

/// The usual anonymous uid and gid.
inline constexpr uint32_t nobody = 65534;

}  // namespace rdmarpc::nfs3

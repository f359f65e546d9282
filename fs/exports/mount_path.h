// From the path that a client wants to mount to the handle of its directory.
#pragma once

#include <string>

#include "fs/exports/exports.h"
#include "rdmarpc/call.h"

namespace rdmarpc::fs {

struct MountedPath {
  Errc status = Errc::ok;
  Handle handle{};
  /// Whether the caller's ids are disregarded on this connection.
  bool is_anonymous = false;
  /// Whether the failure is a shortage or a delay of the server's own, which will pass.
  bool is_transient = false;
  /// Why the caller was refused, if the status alone does not explain that.
  std::string_view refusal{};
};

/// Follows symbolic links as the server's machine would, and takes the innermost export that holds
/// the result and admits the caller. `exports` must outlive the call.
Task<MountedPath> find_mounted_path(const ExportTable& exports, Call& call, std::string path);

}  // namespace rdmarpc::fs

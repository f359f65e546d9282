#pragma once

#include "programs/nfs3/client/destination.h"

namespace rdmarpc::nfs3 {

/// Reads all of a regular file into `destination`, and fails if that has changed since `file` was
/// described. The caller finishes the destination.
void download(Remote& remote, const RemoteFile& file, Destination& destination, Meter& meter);

/// Does what get() does once it has found the file, and can keep the file's exact mode and times.
void get_file(Remote& remote, const RemoteFile& file, const std::string& local,
              const Progress& progress, bool keeps_attributes);

}  // namespace rdmarpc::nfs3

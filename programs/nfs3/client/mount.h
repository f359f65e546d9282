// Gets an export's handle through rpcbind and MOUNT. A failure throws Error, with the cause alone.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "programs/nfs3/protocol.h"
#include "rdmarpc/client.h"

namespace rdmarpc::nfs3 {

inline constexpr uint16_t rpcbind_port = 111;
inline constexpr uint16_t nfs_tcp_port = 2049;

/// The TCP port of MOUNT according to the host's rpcbind, or 0 if that knows none.
uint16_t ask_rpcbind(const std::string& host, const ClientOptions& options,
                     std::chrono::milliseconds timeout);

/// How a NULL call to MOUNT ends.
Status probe_mount(const Caller& server, std::chrono::milliseconds timeout);

std::vector<std::string> exports_of(const Caller& server, std::chrono::milliseconds timeout);

struct Mountpoint {
  std::string path;
  Handle root;
  /// The server disregards the ids of a client that mounts in this way.
  bool anonymous = false;
};

/// What to do about a refusal that may be for want of a reserved port.
std::string reserved_port_advice();

/// Mounts the deepest export that holds `path`. A refusal has the cause EACCES.
Mountpoint mount_holder(const Caller& server, const std::string& path,
                        std::chrono::milliseconds timeout);

}  // namespace rdmarpc::nfs3

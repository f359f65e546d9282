// What the commands for files on an NFS server share.
#pragma once

#include "cmd/rdmarpc/commands.h"
#include "programs/nfs3/client.h"

namespace rdmarpc::cmd {

struct FileSettings {
  nfs3::AccessOptions access_to(const Target& target) const;

  ClientSettings client;
  nfs3::AccessOptions nfs;
  nfs3::BatchOptions batch;
};

/// As with_client_settings(), with the options for MOUNT and for several paths.
Command with_file_settings(Command command, FileSettings& files);
Setting jobs_setting(FileSettings& files);
Setting with_short_flag(char letter, Setting flag);

/// Throws InvalidArgument if the target has no PATH.
void require_file(const Target& target);

struct ServerFiles {
  Target server;
  std::vector<std::string> paths;
};

/// Groups adjacent targets that can share a connection.
std::vector<ServerFiles> by_server(const std::vector<Target>& targets);

uint32_t within_umask(uint32_t mode);

}  // namespace rdmarpc::cmd

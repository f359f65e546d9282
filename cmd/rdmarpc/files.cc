#include "cmd/rdmarpc/files.h"

#include <sys/stat.h>

#include "base/log.h"
#include "cmd/common/process.h"

namespace rdmarpc::cmd {

nfs3::AccessOptions FileSettings::access_to(const Target& target) const {
  nfs3::AccessOptions options = nfs;
  options.client = client.options;
  options.timeout = client.timeout;
  options.paths = paths_of({&target, 1}, client);
  options.session = client.session;
  // Without this report, a mistyped RDMA address would go unnoticed behind its standby.
  options.session.on_path_change = [](const PathStatus& status) {
    if (status.connections_up == 0) {
      print_error(
          fmt::format("warning: {} is down: {}", path_name(status.path), last_failure(status)));
    }
  };
  return options;
}

Command with_file_settings(Command command, FileSettings& files) {
  files.batch.on_failure = [](const Error& error) { print_error(error.what()); };
  command.options.push_back({"Options", {mount_port_setting(files.nfs.mount_port)}});
  command.options.push_back(session_settings(files.client));
  return with_client_settings(std::move(command), files.client);
}

Setting jobs_setting(FileSettings& files) {
  return setting("jobs", files.batch.jobs, Number{.min = 1, .max = 256}, "Files at a time");
}

Setting with_short_flag(char letter, Setting flag) {
  flag.letter = letter;
  return flag;
}

void require_file(const Target& target) {
  if (target.file.empty()) {
    throw InvalidArgument(
        fmt::format("{0} names no file; add its path on the server ('rdmarpc ls {0}' lists the "
                    "exports)",
                    target.url().to_string()));
  }
}

std::vector<ServerFiles> by_server(const std::vector<Target>& targets) {
  std::vector<ServerFiles> groups;
  for (const Target& target : targets) {
    const Target server{target.paths, {}};
    if (groups.empty() || groups.back().server.to_string() != server.to_string()) {
      groups.push_back({server, {}});
    }
    groups.back().paths.push_back(target.file);
  }
  return groups;
}

uint32_t within_umask(uint32_t mode) {
  const mode_t mask = ::umask(0077);
  ::umask(mask);
  return mode & ~mask;
}

}  // namespace rdmarpc::cmd

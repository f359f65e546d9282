// The subcommands of rdmarpc. Each owns the variables that its settings refer to.
#pragma once

#include <chrono>

#include "cmd/common/command_line.h"
#include "cmd/rdmarpc/target.h"
#include "rdmarpc/client.h"
#include "rdmarpc/log.h"

namespace rdmarpc::cmd {

/// What every subcommand can be told about its connections.
struct ClientSettings {
  std::chrono::milliseconds timeout{60'000};
  ClientOptions options{};
  /// These apply with several paths, in addition to `options`.
  SessionOptions session{};
  /// The log is off, because a failure is reported once, as the command's error.
  LogLevel log_level = LogLevel::off;
};

/// Adds the options for `settings`, and has them take effect before the command runs.
Command with_client_settings(Command command, ClientSettings& settings);

Setting mount_port_setting(std::optional<uint16_t>& port);

/// Returns the options that matter only with several paths.
SettingGroup session_settings(ClientSettings& settings);

/// Returns the targets' paths in the order written, with --source for those that have no source.
std::vector<Path> paths_of(std::span<const Target> targets, const ClientSettings& settings);

Command ping_command();
Command bench_command();
Command ls_command();
Command get_command();
Command put_command();
Command mkdir_command();
Command rm_command();

}  // namespace rdmarpc::cmd

#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cmd/common/setting.h"

namespace rdmarpc::cmd {

enum ExitStatus { exit_success = 0, exit_failure = 1, exit_usage = 2 };

struct Command {
  std::string name;
  std::string summary;
  /// All operands are required. One of the last two may be repeatable.
  std::vector<Setting> operands{};
  /// An option is written --NAME, or --no-NAME for a switch that is on by default.
  std::vector<SettingGroup> options{};
  /// A command has either `run` or `subcommands`.
  std::function<ExitStatus()> run{};
  std::vector<Command> subcommands{};
};

/// Fills the settings from the command line and runs the command that it names. An exception
/// becomes one line on standard error, and exit_usage if it is InvalidArgument.
ExitStatus run_command_line(const Command& command, int argc, const char* const* argv);

}  // namespace rdmarpc::cmd

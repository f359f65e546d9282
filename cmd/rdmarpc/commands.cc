#include "cmd/rdmarpc/commands.h"

#include "base/log.h"
#include "cmd/common/process.h"
#include "cmd/common/shared_settings.h"

namespace rdmarpc::cmd {

Command with_client_settings(Command command, ClientSettings& settings) {
  command.options.push_back(
      {"Options",
       {setting("timeout", settings.timeout, Duration{}, "How long one call may take"),
        setting("source", settings.options.source, SourceAddress{},
                "The local address to connect from"),
        log_level_setting(settings.log_level)}});
  command.options.push_back(transport_settings(settings.options.transport, Role::client));
  command.run = [&settings, run = std::move(command.run)] {
    if (settings.timeout.count() == 0) {
      throw InvalidArgument("--timeout: no call can end in no time; write one like 30s");
    }
    prepare_process();
    set_log_level(settings.log_level);
    return run();
  };
  return command;
}

Setting mount_port_setting(std::optional<uint16_t>& port) {
  return setting("mount-port", port, Number{.min = 1, .placeholder = "PORT"},
                 "The TCP port of the server's MOUNT program");
}

SettingGroup session_settings(ClientSettings& settings) {
  return {"Several paths",
          {setting("policy", settings.session.policy, Choice{"round-robin|fewest-in-flight"},
                   "How paths of one priority share the calls"),
           setting("heartbeat-timeout", settings.session.heartbeat_timeout, Duration{},
                   "How long a path may leave a heartbeat unanswered")}};
}

std::vector<Path> paths_of(std::span<const Target> targets, const ClientSettings& settings) {
  std::vector<Path> paths;
  for (const Target& target : targets) {
    for (Path path : target.paths) {
      path.source = path.source ? path.source : settings.options.source;
      paths.push_back(std::move(path));
    }
  }
  return paths;
}

}  // namespace rdmarpc::cmd

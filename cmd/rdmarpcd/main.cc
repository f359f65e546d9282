#include <unistd.h>

#include <csignal>

#include "base/log.h"
#include "cmd/common/command_line.h"
#include "cmd/common/process.h"
#include "cmd/rdmarpcd/administration.h"
#include "cmd/rdmarpcd/announcement.h"
#include "cmd/rdmarpcd/config.h"
#include "cmd/rdmarpcd/log_output.h"
#include "cmd/rdmarpcd/stop_signal.h"
#include "programs/echo/echo.h"
#include "svc/resolve.h"

namespace rdmarpc::cmd {
namespace {

/// For closing connections and freeing memory, after the calls in flight have had their time.
constexpr std::chrono::seconds teardown_time{5};

/// Throws what starting would, as far as that shows without listening or changing anything.
void check(const Config& config, const AdminOptions& admin_options) {
  admin_options.validate();
  for (const Url& url : config.listen) {
    if (url.path.size() > 1) {
      throw InvalidArgument(fmt::format("--listen: '{}' has a path; give directories to --export",
                                        escaped(url.to_string())));
    }
    svc::resolve(url.to_string());
  }
  config.server_options().validate();
  nfs3::check(config.service_options(), config.export_options(geteuid() == 0));
}

void log_counters(const Server& server) {
  std::string line = "counters:";
  for (const auto& [name, value] : server.counters()) {
    line += fmt::format(" {}={}", name, value);
  }
  log(LogLevel::info, "{}", line);
}

void serve(const Config& config, const AdminOptions& admin_options) {
  prepare_process();
  std::signal(SIGPIPE, SIG_IGN);
  check(config, admin_options);
  auto stop_signal = watch_stop_signals(config.server.shutdown_timeout + teardown_time);
  const LogOutput log_output(config.log_level);

  // Exports come before listeners: a client that reconnects after a restart must find its export
  // with its first call, or it gives up on its handles.
  Server server(config.server_options());
  server.add(echo::program());
  nfs3::Service nfs(config.service_options());
  for (nfs3::ExportOptions& options : config.export_options(geteuid() == 0)) {
    nfs.add_export(std::move(options));
  }
  nfs.add_to(server);
  DaemonController controller(server, nfs, config);
  const Admin admin(controller, admin_options);
  std::vector<Url> listeners;
  for (const Url& url : config.listeners()) {
    listeners.push_back(server.listen(url.to_string(), config.listener));
  }
  controller.update_rpcbind();
  if (!admin.address().empty()) {
    print(fmt::format("admin on {}\n", admin.address()));
  }
  if (!admin.metrics_url().empty()) {
    print(fmt::format("metrics on {}\n", admin.metrics_url()));
  }
  print(announcement(listeners, nfs.exports(), local_addresses()) + "ready\n");

  log(LogLevel::info, "stopping on {}", stop_signal.get());
  if (!server.stop()) {
    log(LogLevel::warning, "calls were still in flight after {}; their clients will retransmit",
        print_duration(config.server.shutdown_timeout));
  }
  log_counters(server);
}

}  // namespace
}  // namespace rdmarpc::cmd

int main(int argc, char** argv) {
  using namespace rdmarpc::cmd;
  Config config;
  rdmarpc::AdminOptions admin_options;
  bool only_check = false;
  Command command{.name = "rdmarpcd",
                  .summary = "Serve NFSv3 and the echo program over RDMA and TCP. See rdmarpcd(8).",
                  .options = settings_of(config)};
  command.options.push_back(admin_settings(admin_options));
  command.options.push_back(
      {"Options", {setting("check", only_check, "Check the settings and exit")}});
  command.run = [&] {
    if (only_check) {
      check(config, admin_options);
      print("ok\n");
    } else {
      serve(config, admin_options);
    }
    return exit_success;
  };
  return run_command_line(command, argc, argv);
}

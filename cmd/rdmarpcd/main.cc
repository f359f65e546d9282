#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <new>

#include "base/log.h"
#include "cmd/common/command_line.h"
#include "cmd/common/interfaces.h"
#include "cmd/common/process.h"
#include "cmd/rdmarpcd/announcement.h"
#include "cmd/rdmarpcd/config/check.h"
#include "cmd/rdmarpcd/config/reach.h"
#include "cmd/rdmarpcd/control/daemon_controller.h"
#include "cmd/rdmarpcd/control/reloader.h"
#include "cmd/rdmarpcd/export_options.h"
#include "cmd/rdmarpcd/process/log_output.h"
#include "cmd/rdmarpcd/process/signals.h"
#include "cmd/rdmarpcd/process/systemd.h"
#include "programs/echo/echo.h"

namespace rdmarpc::cmd {
namespace {

/// Closing connections and freeing memory may take this long, after the calls in flight have ended.
constexpr std::chrono::seconds teardown_time{5};

void log_counters(const Server& server) {
  std::string line = "counters:";
  for (const auto& [name, value] : server.counters()) {
    line += fmt::format(" {}={}", name, value);
  }
  log(LogLevel::info, "{}", line);
}

/// Returns nothing if each export treats all of its clients alike.
std::string rules_of(const Config& config) {
  std::string text;
  bool has_rules = false;
  for (fs::ExportOptions& options : config.export_options(::geteuid() == 0)) {
    options.path = fs::export_path(options.path);
    text += print_export_rules(options);
    has_rules = has_rules || !options.clients.empty() || !options.deny.empty();
  }
  return has_rules ? text : "";
}

/// The daemon exits when an allocation fails. If it went on, the call that needed the memory would
/// get an error or no reply, whereas after a restart clients just retransmit.
[[noreturn]] void exit_for_lack_of_heap() {
  constexpr std::string_view line = "rdmarpcd: out of memory; allow it more, or lower its limits\n";
  std::ignore = ::write(STDERR_FILENO, line.data(), line.size());
  std::_Exit(exit_failure);
}

void serve(const Sources& sources, const Config& config) {
  std::signal(SIGPIPE, SIG_IGN);
  // With a umask, a client's new file would need a chmod, which a crash could leave undone.
  ::umask(0);
  std::set_new_handler(exit_for_lack_of_heap);
  Signals signals(config.server.shutdown_timeout + teardown_time);
  const LogOutput log_output(config.log_level);

  Server server(config.server_options());
  server.add(echo::program());
  nfs::Service nfs(config.service_options());
  const gateway::Gateway forwarder(config.gateway_options());
  forwarder.add_to(server);
  if (!forwarder.takes_nfs3()) {
    nfs.add_to(server);
  }
  DaemonController controller(server, nfs, forwarder, sources, config);
  // This check follows listening, since a failure to listen is the error to report first.
  check_clients_can_connect(config);
  const std::vector<Url> listeners = controller.listeners();
  const std::vector<Address> local = local_addresses();
  const Obstacles obstacles{.locks = std::bind_front(&DaemonController::why_no_locks, &controller),
                            .version4 = controller.why_no_version4()};
  const std::string guide =
      announcement(listeners, nfs.exports(), local, obstacles) +
      route_announcement(listeners, forwarder, values_of(config.allow), local);
  const Admin admin(controller, config.admin);
  if (!admin.address().empty()) {
    print(fmt::format("admin on {}\n", admin.address()));
  }
  if (!admin.metrics_url().empty()) {
    print(fmt::format("metrics on {}\n", admin.metrics_url()));
  }
  Reloader reloader(controller);
  print(guide + "ready\n");
  notify_systemd("READY=1");

  int number = signals.next();
  for (; number == SIGHUP; number = signals.next()) {
    reloader.request();
  }
  reloader.stop();
  notify_systemd("STOPPING=1");
  log(LogLevel::info, "stopping on {}", number == SIGINT ? "SIGINT" : "SIGTERM");
  controller.stop();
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
  Sources sources;
  bool only_check = false;
  Command command{.name = "rdmarpcd",
                  .summary = "Serve NFS and the echo program over RDMA and TCP. See rdmarpcd(8).",
                  .options = sources.flag_settings()};
  command.options.push_back(
      {"Options",
       {setting("config", sources.file, FilePath{"FILE"}, "Read settings from FILE; flags win"),
        setting("check", only_check, "Check the settings, print hosts' rules and exit")}});
  command.run = [&] {
    prepare_process();
    const Config config = sources.read();
    check(config);
    if (only_check) {
      check_clients_can_connect(config);
      print(rules_of(config) + "ok\n");
    } else {
      serve(sources, config);
    }
    return exit_success;
  };
  return run_command_line(command, argc, argv);
}

#include <sys/ioctl.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "base/log.h"
#include "cmd/common/command_line.h"
#include "cmd/common/process.h"
#include "cmd/rdmarpcctl/json.h"
#include "cmd/rdmarpcctl/session.h"
#include "cmd/rdmarpcctl/views.h"
#include "mgmt/text.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

using namespace std::chrono_literals;

/// The commands, and the variables that their settings refer to.
class Control {
 public:
  Command command() {
    return with_shared_options(
        {.name = "rdmarpcctl",
         .summary = "See and change what a running server does. See rdmarpcctl(8).",
         .subcommands = {
             {.name = "status", .summary = "Show what the server is doing", .run = status()},
             listeners(),
             exports(),
             {.name = "routes",
              .summary = "List the gateway's upstreams, with state and latency",
              .run = ask<v1::RouteList, v1::ListRoutesRequest>()},
             allow(),
             connections(),
             {.name = "sessions",
              .summary = "List clients that fail over between paths",
              .run = ask<v1::SessionList, v1::ListSessionsRequest>()},
             clients(),
             locks(),
             calls(),
             {.name = "programs",
              .summary = "List the RPC programs that are served",
              .run = ask<v1::ProgramList, v1::ListProgramsRequest>()},
             {.name = "devices",
              .summary = "List RDMA devices, with error and retry counters",
              .run = ask<v1::DeviceList, v1::ListDevicesRequest>()},
             stats(),
             config(),
             log_level(),
             drain(),
             events(),
             top(),
         }});
  }

 private:
  using Run = std::function<ExitStatus()>;

  /// The shared options may come before or after any word of the command.
  Command with_shared_options(Command command) {
    command.options.push_back(
        {"Options",
         {setting("admin", target_.address, Text{"ADDRESS"}, "The server: unix:PATH or HOST:PORT"),
          setting("admin-cert", target_.tls.certificate, Text{"FILE"}, "This client's certificate"),
          setting("admin-key", target_.tls.key, Text{"FILE"}, "Its key"),
          setting("admin-ca", target_.tls.ca, Text{"FILE"}, "Who signed the server's certificate"),
          setting("timeout", target_.timeout, Duration{}, "How long to wait for the server"),
          setting("json", json_, "Print JSON")}});
    for (Command& subcommand : command.subcommands) {
      subcommand = with_shared_options(std::move(subcommand));
    }
    return command;
  }

  AdminSession& session() {
    if (!session_) {
      prepare_process();
      session_.emplace(target_);
    }
    return *session_;
  }

  template <class Response>
  Response call(const AdminSession::Message& request) {
    Response response;
    session().call(request, response);
    return response;
  }

  template <class Response>
  void show(const Response& response) const {
    print(json_ ? json_line(response) : view(response));
  }

  /// Sends the request that `fill` completes, and shows the response.
  template <class Response, class Request>
  Run ask(std::function<void(Request&)> fill = {}) {
    return [this, fill = std::move(fill)] {
      Request request;
      if (fill) {
        fill(request);
      }
      show(call<Response>(request));
      return exit_success;
    };
  }

  /// A group that is given no subcommand runs its first one.
  static Command group(const char* name, const char* summary, std::vector<Command> subcommands) {
    return {.name = name,
            .summary = summary,
            .run = subcommands.front().run,
            .subcommands = std::move(subcommands)};
  }

  Setting operand(const char* name, const char* help) {
    return setting(name, word_, Text{name}, help);
  }

  Run status() {
    return [this] {
      const auto status = call<v1::Status>(v1::GetStatusRequest());
      show(status);
      if (!is_complete_status(status)) {
        throw Error(mgmt::printable_message(status.problem()));
      }
      return exit_success;
    };
  }

  Command listeners() {
    const Setting url = operand("URL", "rdma://, rdma+tcp:// or tcp://HOST[:PORT]");
    return group("listeners", "List, add and remove listeners",
                 {{.name = "list",
                   .summary = "List them",
                   .run = ask<v1::ListenerList, v1::ListListenersRequest>()},
                  {.name = "add",
                   .summary = "Listen on URL",
                   .operands = {url},
                   .options = {{"Options",
                                {setting("wait-for-address", wait_for_address_,
                                         "Keep trying if the address is not there yet")}}},
                   .run = ask<v1::Listener, v1::AddListenerRequest>([this](auto& request) {
                     request.set_url(escaped(word_));
                     request.set_wait_for_address(wait_for_address_);
                   })},
                  {.name = "remove",
                   .summary = "Stop listening on URL, and keep its connections",
                   .operands = {url},
                   .run = ask<v1::Done, v1::RemoveListenerRequest>(
                       [this](auto& request) { request.set_url(escaped(word_)); })}});
  }

  std::string directory() {
    return escaped(session().is_local() ? std::filesystem::absolute(word_).string() : word_);
  }

  Command exports() {
    const Setting folder = operand("DIR", "A directory of the server's");
    return group("exports", "List, add, change and remove NFS exports",
                 {{.name = "list",
                   .summary = "List them",
                   .run = ask<v1::ExportList, v1::ListExportsRequest>()},
                  {.name = "add",
                   .summary = "Export DIR",
                   .operands = {folder},
                   .options = {{"Options",
                                {setting("options", export_options_, Text{"OPTIONS"},
                                         "Like ro,allow=CIDR; see rdmarpcd(8)")}}},
                   .run = ask<v1::Export, v1::AddExportRequest>([this](auto& request) {
                     request.set_path(directory());
                     request.set_options(escaped(export_options_));
                   })},
                  {.name = "change",
                   .summary = "Give DIR other options, and keep its clients' mounts",
                   .operands = {folder, setting("OPTIONS", export_options_, Text{"OPTIONS"},
                                                "Like ro,client=HOSTS(rw),deny=HOSTS")},
                   .run = ask<v1::Export, v1::ChangeExportRequest>([this](auto& request) {
                     request.set_path(directory());
                     request.set_options(escaped(export_options_));
                   })},
                  {.name = "remove",
                   .summary = "Stop exporting DIR",
                   .operands = {folder},
                   .run = ask<v1::Done, v1::RemoveExportRequest>(
                       [this](auto& request) { request.set_path(directory()); })}});
  }

  Command allow() {
    const Setting network = operand("CIDR", "A network, or one address");
    const auto fill = [this](auto& request) { request.set_network(escaped(word_)); };
    return group("allow", "List and change who may connect",
                 {{.name = "list",
                   .summary = "List the networks",
                   .run = ask<v1::AllowList, v1::ListAllowedRequest>()},
                  {.name = "add",
                   .summary = "Admit CIDR",
                   .operands = {network},
                   .run = ask<v1::AllowList, v1::AddAllowedRequest>(fill)},
                  {.name = "remove",
                   .summary = "Take CIDR off the list, and cut its clients off",
                   .operands = {network},
                   .run = ask<v1::AllowList, v1::RemoveAllowedRequest>(fill)}});
  }

  Command connections() {
    const Setting id = setting("ID", id_, Number{}, "From the list");
    const auto fill = [this](auto& request) { request.set_id(id_); };
    return group("connections", "List, show and close connections",
                 {{.name = "list",
                   .summary = "List them",
                   .run = ask<v1::ConnectionList, v1::ListConnectionsRequest>()},
                  {.name = "show",
                   .summary = "Show all about one",
                   .operands = {id},
                   .run = ask<v1::Connection, v1::GetConnectionRequest>(fill)},
                  {.name = "close",
                   .summary = "Close one; its client may connect again",
                   .operands = {id},
                   .run = ask<v1::Done, v1::CloseConnectionRequest>(fill)}});
  }

  Command clients() {
    const Setting id = setting("ID", id_, Number{}, "From the list");
    return group(
        "clients", "List, show and expire clients of NFS version 4",
        {{.name = "list",
          .summary = "List them",
          .run = ask<v1::ClientList, v1::ListClientsRequest>()},
         {.name = "show",
          .summary = "Show one, with its opens, locks and delegations",
          .operands = {id},
          .options = {{"Options", {setting("limit", state_limit_, Number{.min = 1}, "How many")}}},
          .run = ask<v1::ClientDetails, v1::GetClientRequest>([this](auto& request) {
            request.set_id(id_);
            request.set_limit(state_limit_);
          })},
         {.name = "expire",
          .summary = "End all that one holds, as if its lease had run out",
          .operands = {id},
          .run = ask<v1::Done, v1::ExpireClientRequest>(
              [this](auto& request) { request.set_id(id_); })}});
  }

  Command locks() {
    const std::vector<SettingGroup> filters{
        {"Options",
         {setting("client", word_, Text{"ADDRESS"}, "Only this client's"),
          setting("limit", state_limit_, Number{.min = 1}, "How many")}}};
    Command command = group("locks", "List NFS clients' locks, and release a dead one's",
                            {{.name = "list",
                              .summary = "List them, with those that are waited for",
                              .options = filters,
                              .run = ask<v1::LockList, v1::ListLocksRequest>([this](auto& request) {
                                request.set_client(escaped(word_));
                                request.set_limit(state_limit_);
                              })},
                             {.name = "release",
                              .summary = "End all that a dead client holds; it is not told",
                              .operands = {operand("ADDRESS", "The client's, from the list")},
                              .run = ask<v1::LocksReleased, v1::ReleaseLocksRequest>(
                                  [this](auto& request) { request.set_client(escaped(word_)); })}});
    command.options = filters;
    return command;
  }

  Command calls() {
    return {.name = "calls",
            .summary = "List the oldest calls in flight, and what they wait for",
            .options = {{"Options", {setting("limit", limit_, Number{.min = 1}, "How many")}}},
            .run = ask<v1::CallList, v1::ListCallsRequest>(
                [this](auto& request) { request.set_limit(limit_); })};
  }

  Command stats() {
    return group("stats", "Show and reset statistics",
                 {{.name = "show",
                   .summary = "Show them, since the start or the last reset",
                   .run = ask<v1::Stats, v1::GetStatsRequest>()},
                  {.name = "reset",
                   .summary = "Show them, and start again from 0",
                   .run = ask<v1::Stats, v1::ResetStatsRequest>()}});
  }

  Command config() {
    return group("config", "Show, change and reload the configuration",
                 {{.name = "show",
                   .summary = "Show each value, and where it came from",
                   .run = ask<v1::Config, v1::GetConfigRequest>()},
                  {.name = "set",
                   .summary = "Change a value until the next reload",
                   .operands = {operand("KEY", "From the list"),
                                repeatable("VALUE", values_, Text{"VALUE"},
                                           "The value, or each entry of a list")},
                   .run = ask<v1::Setting, v1::SetConfigRequest>([this](auto& request) {
                     request.set_key(escaped(word_));
                     for (const std::string& value : values_) {
                       request.add_values(escaped(value));
                     }
                   })},
                  {.name = "reload",
                   .summary = "Read the file again, as on SIGHUP",
                   .run = ask<v1::Reload, v1::ReloadConfigRequest>()}});
  }

  Command log_level() {
    Command command{.name = "log-level",
                    .summary = "Show or set the log level",
                    .run = ask<v1::LogLevel, v1::GetLogLevelRequest>()};
    for (const char* level : {"debug", "info", "warning", "error", "off"}) {
      command.subcommands.push_back({.name = level,
                                     .summary = fmt::format("Set it to {}", level),
                                     .run = ask<v1::LogLevel, v1::SetLogLevelRequest>(
                                         [level](auto& request) { request.set_level(level); })});
    }
    return command;
  }

  Command drain() {
    const auto run = [this] {
      const auto deadline = std::chrono::steady_clock::now() + target_.timeout;
      const auto done = call<v1::Done>(v1::DrainRequest());
      while (const int left =
                 call<v1::ConnectionList>(v1::ListConnectionsRequest()).connections_size()) {
        if (std::chrono::steady_clock::now() >= deadline) {
          throw Error(fmt::format(
              "still draining after {}, with connections left: {}; see 'rdmarpcctl calls', or "
              "raise --timeout",
              print_duration(target_.timeout), left));
        }
        std::this_thread::sleep_for(50ms);
      }
      print(json_ ? json_line(done) : "drained\n");
      return exit_success;
    };
    return {.name = "drain",
            .summary = "Stop listening, and close connections as their calls end",
            .run = run};
  }

  void show_events(const v1::EventList& list) const {
    std::string text;
    for (const v1::Event& event : list.events()) {
      text += json_ ? json_line(event) : view(event);
    }
    print(text);
  }

  Command events() {
    const auto run = [this] {
      if (!follow_) {
        show_events(call<v1::EventList>(v1::ListEventsRequest()));
        return exit_success;
      }
      v1::EventList list;
      bool first = true;
      session().watch(v1::WatchEventsRequest(), list, 1s, [&] {
        if (!std::exchange(first, false) && list.missed() != 0) {
          print_error(fmt::format("missed {} events, which came too fast", list.missed()));
        }
        show_events(list);
        return true;
      });
      return exit_success;
    };
    return {.name = "events",
            .summary = "List recent connects, closes and their reasons",
            .options = {{"Options", {setting("follow", follow_, "Go on as more happen")}}},
            .run = run};
  }

  void show_load(const v1::Load& load, bool first) const {
    winsize window{};
    if (json_) {
      print(json_line(load));
    } else if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_row != 0) {
      print("\x1b[H\x1b[J" + view(load, ranking_, window.ws_row - 1));
    } else {
      print((first ? "" : "\n") + view(load, ranking_, 40));
    }
  }

  Command top() {
    const auto run = [this] {
      if (interval_ < 100ms || interval_ > 1h) {
        throw InvalidArgument("--interval: it is out of range; give one from 100ms to 1h");
      }
      v1::WatchLoadRequest request;
      request.set_interval_ms(static_cast<uint32_t>(interval_.count()));
      v1::Load load;
      uint64_t shown = 0;
      session().watch(request, load, interval_, [&] {
        show_load(load, shown == 0);
        return ++shown != count_;
      });
      return exit_success;
    };
    return {.name = "top",
            .summary = "Watch rates, latency and the busiest clients, users or files",
            .options = {{"Options",
                         {setting("by", ranking_, Choice{"client|export|user|file"},
                                  "Whose load to list"),
                          setting("interval", interval_, Duration{}, "Between two samples"),
                          setting("count", count_, Number{.min = 1}, "Stop after this many")}}},
            .run = run};
  }

  AdminTarget target_;
  bool json_ = false;
  std::string word_;
  std::vector<std::string> values_;
  std::string export_options_;
  bool wait_for_address_ = false;
  bool follow_ = false;
  uint64_t id_ = 0;
  uint32_t limit_ = 20;
  uint32_t state_limit_ = 1000;
  Ranking ranking_ = Ranking::client;
  std::chrono::milliseconds interval_ = 1s;
  std::optional<uint64_t> count_;
  std::optional<AdminSession> session_;
};

}  // namespace
}  // namespace rdmarpc::cmd

int main(int argc, char** argv) {
  rdmarpc::cmd::Control control;
  return run_command_line(control.command(), argc, argv);
}

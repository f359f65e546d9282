#include "mgmt/operations.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "base/log.h"
#include "mgmt/text.h"

namespace rdmarpc::mgmt {
namespace {

constexpr uint32_t default_call_limit = 20;
/// The names are in the order of LogLevel.
constexpr std::array<std::string_view, 5> level_names{"debug", "info", "warning", "error", "off"};

std::string current_log_level() {
  size_t level = 0;
  while (!log_enabled(static_cast<LogLevel>(level))) {
    ++level;
  }
  return std::string(level_names.at(level));
}

std::string absolute_path(const std::string& text) {
  if (!text.starts_with('/')) {
    throw InvalidArgument(
        fmt::format("'{}' is a relative path; give the server's absolute one", text));
  }
  return unescaped(text);
}

[[noreturn]] void no_connection(uint64_t id) {
  throw Error(fmt::format("there is no connection {}; see 'rdmarpcctl connections'", id));
}

/// Logs a change that an operator has made.
template <class... T>
void log_change(fmt::format_string<T...> format, T&&... arguments) {
  log(LogLevel::info, "admin: {}", fmt::format(format, std::forward<T>(arguments)...));
}

}  // namespace

v1::Status Operations::answer(const v1::GetStatusRequest&) {
  v1::Status status;
  status.set_program(escaped(program_invocation_short_name));
  status.set_pid(getpid());
  status.set_version(RDMARPC_VERSION);
  status.set_uptime_seconds(
      std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count());
  status.set_shards(static_cast<uint32_t>(inspector_.shard_count()));
  status.set_log_level(current_log_level());
  const Counts counts = server_.counters();
  status.set_calls(counts.at("calls"));
  status.set_errors(counts.at("rpc_errors") + counts.at("rdma_errors"));
  fill(counts, *status.mutable_pool());
  fill_all(controller_.upstreams(), status.mutable_upstreams());
  // If a shard is stuck, the rest of the status is still reported.
  try {
    fill_all(inspector_.listeners(), status.mutable_listeners());
    for (const svc::ConnectionReport& connection : inspector_.connections()) {
      status.set_connections(status.connections() + 1);
      ++(*status.mutable_connections_by_transport())[escaped(connection.scheme)];
      status.set_calls_in_flight(status.calls_in_flight() + connection.calls_in_flight);
    }
    status.set_state(is_serving() ? "serving" : "not listening");
    if (const std::string stuck = stuck_text(inspector_.stuck_domains()); !stuck.empty()) {
      status.set_state("degraded");
      status.set_problem(stuck);
    }
  } catch (const Error& error) {
    const bool stopping = inspector_.is_stopping();
    status.set_state(stopping ? "stopping" : "stalled");
    status.set_problem(stopping ? "it takes no more calls" : printable_message(error.what()));
  }
  return status;
}

bool Operations::is_serving() {
  try {
    return std::ranges::any_of(inspector_.listeners(), &std::string::empty,
                               &svc::ListenerReport::waiting_for);
  } catch (const std::exception&) {
    return false;
  }
}

v1::ListenerList Operations::answer(const v1::ListListenersRequest&) {
  v1::ListenerList list;
  fill_all(inspector_.listeners(), list.mutable_listeners());
  return list;
}

v1::Listener Operations::answer(const v1::AddListenerRequest& request) {
  svc::ListenerReport added{controller_.add_listener(
      unescaped(request.url()), {.wait_for_address = request.wait_for_address()})};
  log_change("added the listener {}", added.url.to_string());
  for (const svc::ListenerReport& report : inspector_.listeners()) {
    if (report.url == added.url) {
      added = report;
    }
  }
  v1::Listener listener;
  fill(added, listener);
  return listener;
}

v1::Done Operations::answer(const v1::RemoveListenerRequest& request) {
  const std::string url = unescaped(request.url());
  controller_.remove_listener(url);
  log_change("removed the listener {}", url);
  return {};
}

v1::ExportList Operations::answer(const v1::ListExportsRequest&) {
  v1::ExportList list;
  fill_all(controller_.exports(), list.mutable_exports());
  return list;
}

v1::Export Operations::answer(const v1::AddExportRequest& request) {
  const ExportEntry added =
      controller_.add_export({absolute_path(request.path()), unescaped(request.options())});
  log_change("exported {} with {}", added.path, added.options);
  v1::Export message;
  fill(added, message);
  return message;
}

v1::Export Operations::answer(const v1::ChangeExportRequest& request) {
  const ExportEntry changed =
      controller_.change_export({absolute_path(request.path()), unescaped(request.options())});
  log_change("changed the export {} to {}", changed.path, changed.options);
  v1::Export message;
  fill(changed, message);
  return message;
}

v1::Done Operations::answer(const v1::RemoveExportRequest& request) {
  const std::string path = absolute_path(request.path());
  controller_.remove_export(path);
  log_change("removed the export {}", path);
  return {};
}

v1::RouteList Operations::answer(const v1::ListRoutesRequest&) {
  v1::RouteList list;
  fill_all(controller_.upstreams(), list.mutable_upstreams());
  return list;
}

v1::AllowList Operations::answer(const v1::ListAllowedRequest&) {
  v1::AllowList list;
  for (const Network& network : inspector_.allowed()) {
    list.add_networks(escaped(network.to_string()));
  }
  return list;
}

v1::AllowList Operations::answer(const v1::AddAllowedRequest& request) {
  const Network network = Network::parse(request.network());
  controller_.allow(network);
  log_change("put {} on the allow list", network.to_string());
  return answer(v1::ListAllowedRequest());
}

v1::AllowList Operations::answer(const v1::RemoveAllowedRequest& request) {
  const Network network = Network::parse(request.network());
  controller_.disallow(network);
  log_change("took {} off the allow list", network.to_string());
  return answer(v1::ListAllowedRequest());
}

v1::ConnectionList Operations::answer(const v1::ListConnectionsRequest&) {
  v1::ConnectionList list;
  fill_all(inspector_.connections(), list.mutable_connections());
  return list;
}

v1::Connection Operations::answer(const v1::GetConnectionRequest& request) {
  const std::vector<svc::ConnectionReport> connections = inspector_.connections();
  const auto found = std::ranges::find(connections, request.id(), &svc::ConnectionReport::id);
  if (found == connections.end()) {
    no_connection(request.id());
  }
  v1::Connection connection;
  fill(*found, connection);
  return connection;
}

v1::Done Operations::answer(const v1::CloseConnectionRequest& request) {
  if (!inspector_.close_connection(request.id(), "an operator closed it")) {
    no_connection(request.id());
  }
  log_change("closed connection {}", request.id());
  return {};
}

v1::SessionList Operations::answer(const v1::ListSessionsRequest&) {
  const std::vector<svc::SessionReport> sessions = inspector_.sessions();
  const std::vector<svc::ConnectionReport> connections = inspector_.connections();
  v1::SessionList list;
  for (const svc::SessionReport& session : sessions) {
    fill(session, connections, *list.add_sessions());
  }
  return list;
}

v1::CallList Operations::answer(const v1::ListCallsRequest& request) {
  v1::CallList list;
  fill_all(inspector_.calls(request.limit() != 0 ? request.limit() : default_call_limit),
           list.mutable_calls());
  return list;
}

v1::ProgramList Operations::answer(const v1::ListProgramsRequest&) {
  v1::ProgramList list;
  fill(inspector_.procedures(), list);
  return list;
}

v1::DeviceList Operations::answer(const v1::ListDevicesRequest&) {
  v1::DeviceList list;
  fill_all(list_devices(), list.mutable_devices());
  return list;
}

v1::Stats Operations::stats(bool reset) {
  // Taken under the lock, a snapshot is never older than the baseline.
  const std::lock_guard lock(baseline_mutex_);
  Snapshot now = Snapshot::of(controller_);
  v1::Stats message;
  fill(now.since(baseline_), message);
  if (reset) {
    baseline_ = std::move(now);
    log_change("reset the statistics");
  }
  return message;
}

v1::Stats Operations::answer(const v1::GetStatsRequest&) { return stats(false); }

v1::Stats Operations::answer(const v1::ResetStatsRequest&) { return stats(true); }

v1::Config Operations::answer(const v1::GetConfigRequest&) {
  v1::Config config;
  fill_all(controller_.config(), config.mutable_settings());
  return config;
}

v1::Setting Operations::answer(const v1::SetConfigRequest& request) {
  std::vector<std::string> words;
  for (const std::string& value : request.values()) {
    words.push_back(unescaped(value));
  }
  const LevelChangeLog log_either_way;
  const ConfigEntry entry = controller_.set_config(unescaped(request.key()), words);
  log_either_way("admin: set {} to {}", entry.key, entry.value);
  v1::Setting setting;
  fill(entry, setting);
  return setting;
}

v1::Reload Operations::answer(const v1::ReloadConfigRequest&) {
  const LevelChangeLog log_either_way;
  ReloadOutcome outcome;
  try {
    outcome = controller_.reload();
  } catch (const std::exception& error) {
    log(LogLevel::error, "admin: the reload failed, and nothing has changed: {}", error.what());
    throw;
  }
  log_either_way("admin: reloaded the configuration");
  v1::Reload reload;
  for (const std::string& key : outcome.changed) {
    reload.add_changed(escaped(key));
  }
  for (const std::string& key : outcome.need_restart) {
    reload.add_need_restart(escaped(key));
  }
  return reload;
}

v1::LogLevel Operations::answer(const v1::GetLogLevelRequest&) {
  v1::LogLevel message;
  message.set_level(current_log_level());
  return message;
}

v1::LogLevel Operations::answer(const v1::SetLogLevelRequest& request) {
  const auto* const found = std::ranges::find(level_names, request.level());
  if (found == level_names.end()) {
    throw InvalidArgument(fmt::format(
        "there is no log level '{}'; write debug, info, warning, error or off", request.level()));
  }
  const LevelChangeLog log_either_way;
  controller_.change_log_level(static_cast<LogLevel>(found - level_names.begin()));
  log_either_way("admin: set the log level to {}", *found);
  return answer(v1::GetLogLevelRequest());
}

v1::Done Operations::answer(const v1::DrainRequest&) {
  controller_.drain();
  log_change("draining");
  return {};
}

v1::EventList Operations::answer(const v1::ListEventsRequest& request) {
  return events_after(request.after(), {});
}

v1::EventList Operations::events_after(uint64_t sequence, std::chrono::milliseconds wait) {
  const std::vector<svc::Event> events = inspector_.events().after(sequence, wait);
  v1::EventList list;
  fill_all(events, list.mutable_events());
  if (!events.empty()) {
    list.set_missed(events.front().sequence - sequence - 1);
  }
  return list;
}

}  // namespace rdmarpc::mgmt

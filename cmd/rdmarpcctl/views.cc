#include "cmd/rdmarpcctl/views.h"

#include <fmt/format.h>

#include <map>

#include "base/log.h"
#include "cmd/rdmarpcctl/table.h"
#include "mgmt/text.h"

namespace rdmarpc::cmd {
namespace {

using fmt::to_string;

std::string line(const std::string& text) { return mgmt::printable_message(text) + '\n'; }

std::string yes_no(bool value) { return value ? "yes" : "no"; }

std::string latency_text(double microseconds) { return time_text(microseconds / 1e6); }

std::string byte_rate_text(double per_second) {
  return size_text(static_cast<uint64_t>(per_second)) + "/s";
}

template <class Map>
std::map<std::string, uint64_t> sorted(const Map& map) {
  return {map.begin(), map.end()};
}

std::string pool_text(const v1::Pool& pool) {
  return fmt::format("{} of {} (watermarks {} and {})", size_text(pool.bytes()),
                     size_text(pool.budget_bytes()), size_text(pool.low_watermark_bytes()),
                     size_text(pool.high_watermark_bytes()));
}

std::string state_of(const v1::Listener& listener) {
  return listener.waiting_for().empty() ? "listening" : "waiting: " + listener.waiting_for();
}

std::string device_of(const v1::Connection& connection) {
  return connection.device_port() == 0
             ? connection.device()
             : fmt::format("{}/{}", connection.device(), connection.device_port());
}

template <class Message>
std::string program_of(const Message& message) {
  return message.has_version() ? fmt::format("{} v{}", message.program(), message.version())
                               : message.program();
}

std::string counters_of(const v1::Device& device, const v1::Device::Port& port) {
  Table table({fmt::format("ERRORS AND RETRIES ON {}/{}", device.name(), port.number()), ">COUNT"});
  for (const auto& [name, count] : sorted(port.errors())) {
    table.add({name, to_string(count)});
  }
  return '\n' +
         table.text(fmt::format("{}/{} has no error counters", device.name(), port.number()));
}

std::string exports_text(const v1::Stats& stats) {
  Table table({"EXPORT", ">CALLS", ">READ", ">WRITTEN", ">P50", ">P99", "ERRORS"});
  for (const v1::ExportStats& each : stats.exports()) {
    std::vector<std::string> errors;
    for (const auto& [status, count] : sorted(each.errors())) {
      errors.push_back(fmt::format("{} {}", status, count));
    }
    const bool timed = each.calls() != 0;
    table.add({each.path(), to_string(each.calls()), size_text(each.read_bytes()),
               size_text(each.written_bytes()), timed ? latency_text(each.latency_us().p50()) : "",
               timed ? latency_text(each.latency_us().p99()) : "",
               to_string(fmt::join(errors, ", "))});
  }
  return table.text();
}

/// Returns `row` with the calls, the errors and the latency of a procedure or an operation added.
template <class Message>
Table::Row with_tally(Table::Row row, const Message& message) {
  const v1::Latency& latency = message.latency_us();
  row.insert(row.end(),
             {to_string(message.calls()), to_string(message.errors()), latency_text(latency.mean()),
              latency_text(latency.p50()), latency_text(latency.p90()), latency_text(latency.p99()),
              latency_text(latency.p999())});
  return row;
}

Table tally_table(Table::Row headings) {
  headings.insert(headings.end(), {">CALLS", ">ERRORS", ">MEAN", ">P50", ">P90", ">P99", ">P99.9"});
  return Table(std::move(headings));
}

std::string operations_text(const v1::Stats& stats) {
  Table table = tally_table({"NFSV4 OPERATION"});
  for (const v1::OperationStats& each : stats.nfs4_operations()) {
    table.add(with_tally({each.operation()}, each));
  }
  return table.text();
}

const auto& busiest_of(const v1::Load& load, Ranking by) {
  return by == Ranking::exported ? load.exports()
         : by == Ranking::user   ? load.users()
                                 : load.files();
}

int rows_of(const v1::Load& load, Ranking by) {
  return by == Ranking::client ? load.clients_size() : busiest_of(load, by).size();
}

std::string clients_text(const v1::Load& load, int rows) {
  Table table({"CLIENT", ">CONNECTIONS", ">IN FLIGHT", ">CALLS/S", ">BYTES/S"});
  for (int index = 0; index < rows; ++index) {
    const v1::Load::Client& each = load.clients(index);
    table.add({each.address(), to_string(each.connections()), to_string(each.calls_in_flight()),
               rate_text(each.calls_per_second()), byte_rate_text(each.bytes_per_second())});
  }
  return table.text("no clients");
}

std::string busiest_text(const v1::Load& load, Ranking by, int rows) {
  Table table({by == Ranking::exported ? "EXPORT"
               : by == Ranking::user   ? "USER"
                                       : "FILE",
               ">CALLS/S", ">BYTES/S"});
  for (int index = 0; index < rows; ++index) {
    const v1::Load::Busy& each = busiest_of(load, by)[index];
    table.add(
        {each.name(), rate_text(each.calls_per_second()), byte_rate_text(each.bytes_per_second())});
  }
  return table.text("no NFS calls");
}

}  // namespace

bool is_complete_status(const v1::Status& status) {
  return status.problem().empty() || status.state() == "degraded";
}

std::string view(const v1::Done&) { return ""; }

std::string view(const v1::Status& status) {
  Table table;
  table.add({"server", fmt::format("{}, pid {}, rdmarpc {}", status.program(), status.pid(),
                                   status.version())});
  table.add({"state", status.state() + (status.problem().empty() ? "" : ": " + status.problem())});
  table.add({"uptime", time_text(status.uptime_seconds())});
  for (const v1::Listener& listener : status.listeners()) {
    table.add(
        {"listener",
         listener.url() + (listener.waiting_for().empty() ? "" : " (" + state_of(listener) + ")")});
  }
  for (const v1::Upstream& upstream : status.upstreams()) {
    const std::string why = upstream.state() == "down" ? ": " + upstream.last_error() : "";
    table.add({"upstream", fmt::format("{} ({}{})", upstream.url(), upstream.state(), why)});
  }
  if (is_complete_status(status)) {
    std::vector<std::string> parts;
    for (const auto& [transport, count] : sorted(status.connections_by_transport())) {
      parts.push_back(fmt::format("{} on {}", count, transport));
    }
    table.add({"connections", parts.empty() ? "0" : to_string(fmt::join(parts, ", "))});
    table.add({"in flight", to_string(status.calls_in_flight())});
  }
  table.add({"calls", to_string(status.calls())});
  table.add({"errors", to_string(status.errors())});
  table.add({"pool", pool_text(status.pool())});
  table.add({"shards", to_string(status.shards())});
  table.add({"log level", status.log_level()});
  return table.text();
}

std::string view(const v1::Listener& listener) {
  return line(listener.waiting_for().empty() ? "listening on " + listener.url()
                                             : fmt::format("waiting to listen on {}: {}",
                                                           listener.url(), listener.waiting_for()));
}

std::string view(const v1::ListenerList& list) {
  Table table({"URL", "STATE"});
  for (const v1::Listener& listener : list.listeners()) {
    table.add({listener.url(), state_of(listener)});
  }
  return table.text("no listeners");
}

std::string view(const v1::Export& entry) {
  return line(fmt::format("exporting {} with {}", entry.path(), entry.options()));
}

std::string view(const v1::ExportList& list) {
  Table table({"PATH", "OPTIONS"});
  for (const v1::Export& entry : list.exports()) {
    table.add({entry.path(), entry.options()});
  }
  return table.text("no exports");
}

std::string view(const v1::RouteList& list) {
  Table table({"UPSTREAM", "ROUTES", "STATE", ">CONNECTIONS", ">PENDING", ">CALLS", ">CALLBACKS",
               ">FAILURES", ">P50", ">P99"});
  std::string errors;
  for (const v1::Upstream& each : list.upstreams()) {
    const v1::Latency& latency = each.latency_us();
    const bool timed = latency.p99() != 0;
    table.add({each.url(), to_string(fmt::join(each.routes(), ",")), each.state(),
               to_string(each.connections()), to_string(each.pending_calls()),
               to_string(each.calls()), to_string(each.callbacks()), to_string(each.failures()),
               timed ? latency_text(latency.p50()) : "", timed ? latency_text(latency.p99()) : ""});
    if (!each.last_error().empty()) {
      errors += line(fmt::format("{}, {} ago: {}", each.url(),
                                 time_text(each.last_error_age_seconds()), each.last_error()));
    }
  }
  return table.text("no routes") + (errors.empty() ? "" : '\n' + errors);
}

std::string view(const v1::AllowList& list) {
  Table table({"NETWORK"});
  for (const std::string& network : list.networks()) {
    table.add({network});
  }
  return table.text("nobody may connect");
}

std::string view(const v1::Connection& connection) {
  Table table;
  table.add({"id", to_string(connection.id())});
  table.add({"transport", connection.transport()});
  table.add({"peer", connection.peer()});
  table.add({"local", connection.local()});
  table.add({"device", device_of(connection)});
  table.add({"state", connection.state()});
  table.add({"shard", to_string(connection.shard())});
  table.add({"age", time_text(connection.age_seconds())});
  table.add({"idle", time_text(connection.idle_seconds())});
  if (connection.send_queue_depth() != 0) {
    table.add({"thresholds", fmt::format("{} to send, {} to receive",
                                         size_text(connection.send_threshold_bytes()),
                                         size_text(connection.receive_threshold_bytes()))});
    table.add({"credits", fmt::format("{} of {}", connection.credits(), connection.max_credits())});
    table.add({"remote invalidation", yes_no(connection.remote_invalidation())});
    table.add({"send queue", fmt::format("{} of {} in use", connection.send_queue_used(),
                                         connection.send_queue_depth())});
    table.add({"receive queue", fmt::format("{} of {} posted", connection.receives_posted(),
                                            connection.receive_queue_depth())});
  }
  table.add({"parked", to_string(connection.parked())});
  table.add({"in flight", to_string(connection.calls_in_flight())});
  table.add({"calls", to_string(connection.calls())});
  table.add({"inline", size_text(connection.inline_bytes())});
  table.add({"Read chunks", size_text(connection.read_chunk_bytes())});
  table.add({"Write chunks", size_text(connection.write_chunk_bytes())});
  table.add({"Reply chunks", size_text(connection.reply_chunk_bytes())});
  return table.text();
}

std::string view(const v1::ConnectionList& list) {
  Table table({">ID", "TRANSPORT", "PEER", "DEVICE", "STATE", ">IN FLIGHT", ">CALLS", ">BYTES",
               ">AGE", ">IDLE"});
  for (const v1::Connection& each : list.connections()) {
    table.add({to_string(each.id()), each.transport(), each.peer(), device_of(each), each.state(),
               to_string(each.calls_in_flight()), to_string(each.calls()),
               size_text(each.inline_bytes() + each.read_chunk_bytes() + each.write_chunk_bytes() +
                         each.reply_chunk_bytes()),
               time_text(each.age_seconds()), time_text(each.idle_seconds())});
  }
  return table.text("no connections");
}

std::string view(const v1::SessionList& list) {
  Table table({">SESSION", "HOST", ">AGE", "PATH", ">CONNECTION", "PEER", "STATE", ">CALLS"});
  for (const v1::Session& session : list.sessions()) {
    const std::string id = to_string(session.id());
    const std::string age = time_text(session.age_seconds());
    for (const v1::Session::Path& path : session.paths()) {
      const v1::Connection& connection = path.connection();
      table.add({id, session.host_name(), age, path.name(), to_string(connection.id()),
                 connection.peer(), connection.state(), to_string(connection.calls())});
    }
    if (session.paths().empty()) {
      table.add({id, session.host_name(), age, "", "", "", "waiting", ""});
    }
  }
  return table.text("no sessions");
}

std::string view(const v1::CallList& list) {
  Table table({">AGE", ">CONNECTION", "PEER", "USER", "EXPORT", "FILE", "XID", "PROGRAM",
               "PROCEDURE", "WAITING FOR"});
  for (const v1::Call& call : list.calls()) {
    table.add({time_text(call.age_seconds()), to_string(call.connection()), call.peer(),
               call.user(), call.export_(), call.file(),
               call.has_xid() ? fmt::format("{:#010x}", call.xid()) : "", program_of(call),
               call.procedure(), call.waiting_for()});
  }
  return table.text("no calls in flight");
}

std::string view(const v1::ProgramList& list) {
  Table table({"NAME", ">PROGRAM", ">VERSION", ">PROCEDURES", ">CALLS"});
  for (const v1::Program& program : list.programs()) {
    table.add({program.name(), to_string(program.number()), to_string(program.version()),
               program.procedures().empty() ? "any" : to_string(program.procedures_size()),
               to_string(program.calls())});
  }
  return table.text("no programs");
}

std::string view(const v1::DeviceList& list) {
  Table table({"DEVICE", ">PORT", "STATE", "PROTOCOL", "INTERFACE", ">MTU", "RATE", "FIRMWARE"});
  std::string details;
  for (const v1::Device& device : list.devices()) {
    if (!device.problem().empty()) {
      details += line(fmt::format("{}: {}", device.name(), device.problem()));
    }
    for (const v1::Device::Port& port : device.ports()) {
      table.add({device.name(), to_string(port.number()), port.state(), port.protocol(),
                 port.interface(), to_string(port.mtu_bytes()), port.rate(), device.firmware()});
      details += counters_of(device, port);
    }
  }
  return table.text(details.empty() ? "no RDMA devices" : "") + details;
}

std::string view(const v1::Stats& stats) {
  Table procedures = tally_table({"PROGRAM", "PROCEDURE"});
  for (const v1::ProcedureStats& each : stats.procedures()) {
    procedures.add(with_tally({program_of(each), each.procedure()}, each));
  }
  Table counters({"COUNTER", ">VALUE"});
  for (const auto& [name, count] : sorted(stats.counters())) {
    counters.add({name, name.ends_with("_bytes") ? size_text(count) : to_string(count)});
  }
  Table rest;
  rest.add({"period", time_text(stats.seconds())});
  rest.add({"completions per poll", fmt::format("{:.2f}", stats.completions_per_poll())});
  rest.add({"pool", pool_text(stats.pool())});
  rest.add({"reply cache", size_text(stats.reply_cache_bytes())});
  const std::string exports = stats.exports().empty() ? "" : exports_text(stats) + '\n';
  const std::string operations =
      stats.nfs4_operations().empty() ? "" : operations_text(stats) + '\n';
  return fmt::format("{}\n{}\n{}{}{}", rest.text(), procedures.text("no calls"), operations,
                     exports, counters.text());
}

std::string view(const v1::Setting& setting) {
  return line(fmt::format("{} = {}", setting.key(), setting.value()));
}

std::string view(const v1::Config& config) {
  // The value is last, because lists and paths are long.
  Table table({"KEY", "LIVE", "ORIGIN", "VALUE"});
  for (const v1::Setting& setting : config.settings()) {
    table.add({setting.key(), yes_no(setting.live()), setting.origin(), setting.value()});
  }
  return table.text();
}

std::string view(const v1::Reload& reload) {
  std::string text = line(reload.changed().empty()
                              ? "nothing changed"
                              : fmt::format("changed: {}", fmt::join(reload.changed(), ", ")));
  if (!reload.need_restart().empty()) {
    text += line(fmt::format("needs a restart: {}", fmt::join(reload.need_restart(), ", ")));
  }
  return text;
}

std::string view(const v1::LogLevel& level) { return line(level.level()); }

std::string view(const v1::Event& event) {
  // The widths are fixed, since later lines cannot realign those already shown.
  return line(fmt::format("{}  {:<13}  {:>5}  {}{}{}", event.time(), event.kind(),
                          event.connection() != 0 ? to_string(event.connection()) : "-",
                          event.subject(), event.reason().empty() ? "" : ": ", event.reason()));
}

std::string view(const v1::Load& load, Ranking by, int lines) {
  const v1::Latency& latency = load.latency_us();
  Table totals;
  totals.add({"rate", fmt::format("{} calls/s, {} errors/s, {}", rate_text(load.calls_per_second()),
                                  rate_text(load.errors_per_second()),
                                  byte_rate_text(load.bytes_per_second()))});
  totals.add(
      {"latency", load.procedures().empty()
                      ? ""
                      : fmt::format("p50 {}, p99 {}, p99.9 {}", latency_text(latency.p50()),
                                    latency_text(latency.p99()), latency_text(latency.p999()))});
  totals.add({"connections", fmt::format("{}, with {} calls in flight", load.connections(),
                                         load.calls_in_flight())});
  totals.add({"pool", pool_text(load.pool())});

  // The totals, the blank lines and the headings take eight lines.
  const int room = std::max(lines - 8, 4);
  const int procedure_rows =
      std::min(load.procedures_size(), std::max(room / 2, room - std::max(rows_of(load, by), 1)));
  Table procedures({"PROGRAM", "PROCEDURE", ">CALLS/S", ">ERRORS/S", ">P50", ">P99"});
  for (int index = 0; index < procedure_rows; ++index) {
    const v1::ProcedureStats& each = load.procedures(index);
    procedures.add({program_of(each), each.procedure(),
                    rate_text(static_cast<double>(each.calls()) / load.seconds()),
                    rate_text(static_cast<double>(each.errors()) / load.seconds()),
                    latency_text(each.latency_us().p50()), latency_text(each.latency_us().p99())});
  }
  const int rows = std::min(rows_of(load, by), room - procedure_rows);
  return fmt::format(
      "{}\n{}\n{}", totals.text(), procedures.text("no calls"),
      by == Ranking::client ? clients_text(load, rows) : busiest_text(load, by, rows));
}

}  // namespace rdmarpc::cmd

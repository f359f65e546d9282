#include "mgmt/reports.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <numeric>

#include "base/log.h"
#include "mgmt/text.h"

namespace rdmarpc::mgmt {
namespace {

constexpr size_t max_busiest = 100;

double ratio(uint64_t count, double per) { return per > 0 ? static_cast<double>(count) / per : 0; }

std::string rfc3339(std::chrono::system_clock::time_point time) {
  const auto milliseconds = time.time_since_epoch() / std::chrono::milliseconds(1);
  return fmt::format("{:%FT%T}.{:03}Z", fmt::gmtime(static_cast<time_t>(milliseconds / 1000)),
                     milliseconds % 1000);
}

const char* kind_name(svc::Event::Kind kind) {
  switch (kind) {
    using enum svc::Event::Kind;
    case connected:
      return "connected";
    case closed:
      return "closed";
    case failed:
      return "failed";
    case refused:
      return "refused";
    case listening:
      return "listening";
    case listener_gone:
      return "listener gone";
  }
  return "";
}

template <class Message>
void fill_label(const ProcedureLabel& label, Message& message) {
  message.set_program(label.program);
  if (label.version) {
    message.set_version(*label.version);
  }
  message.set_procedure(label.procedure);
}

void fill_latency(const Tally& tally, v1::Latency& message) {
  message.set_mean(tally.mean_us());
  message.set_p50(tally.latency.percentile_us(50));
  message.set_p90(tally.latency.percentile_us(90));
  message.set_p99(tally.latency.percentile_us(99));
  message.set_p999(tally.latency.percentile_us(99.9));
}

void fill_statistics(const std::vector<Statistic>& statistics, google::protobuf::Message& message) {
  for (const Statistic& statistic : statistics) {
    const auto* const field = message.GetDescriptor()->FindFieldByName(statistic.name);
    if (field == nullptr) {
      throw std::logic_error(statistic.name + " has no field in admin.proto");
    }
    message.GetReflection()->SetUInt64(&message, field, statistic.value);
  }
}

void fill_procedures(const Tallies& procedures,
                     google::protobuf::RepeatedPtrField<v1::ProcedureStats>& field) {
  for (const auto& [label, tally] : procedures) {
    if (tally.calls != 0) {
      v1::ProcedureStats& message = *field.Add();
      fill_label(label, message);
      message.set_calls(tally.calls);
      message.set_errors(tally.errors);
      fill_latency(tally, *message.mutable_latency_us());
    }
  }
}

void fill_operations(const OperationTallies& operations, v1::Stats& stats) {
  for (const auto& [name, tally] : operations) {
    if (tally.calls != 0) {
      v1::OperationStats& message = *stats.add_nfs4_operations();
      message.set_operation(name);
      message.set_calls(tally.calls);
      message.set_errors(tally.errors);
      fill_latency(tally, *message.mutable_latency_us());
    }
  }
}

void fill_export(const fs::ExportTraffic& traffic, v1::ExportStats& message) {
  message.set_path(escaped(traffic.path));
  message.set_calls(traffic.calls);
  message.set_read_bytes(traffic.read_bytes);
  message.set_written_bytes(traffic.written_bytes);
  message.mutable_errors()->insert(traffic.errors.begin(), traffic.errors.end());
  fill_latency({.calls = traffic.calls, .latency = traffic.latency}, *message.mutable_latency_us());
}

void fill_busiest(std::vector<fs::Busy> all, double seconds,
                  google::protobuf::RepeatedPtrField<v1::Load::Busy>& field) {
  std::ranges::sort(all, std::greater(), &fs::Busy::calls);
  all.resize(std::min(all.size(), max_busiest));
  for (const fs::Busy& busy : all) {
    v1::Load::Busy& message = *field.Add();
    message.set_name(escaped(busy.name));
    message.set_calls_per_second(ratio(busy.calls, seconds));
    message.set_bytes_per_second(ratio(busy.bytes, seconds));
  }
}

}  // namespace

void fill(const svc::ListenerReport& report, v1::Listener& message) {
  message.set_url(escaped(report.url.to_string()));
  message.set_waiting_for(printable_message(report.waiting_for));
}

void fill(const svc::ConnectionReport& report, v1::Connection& message) {
  const xprt::TransportReport& transport = report.transport;
  message.set_id(report.id);
  message.set_transport(escaped(report.scheme));
  message.set_peer(escaped(report.peer.to_string()));
  message.set_local(escaped(report.local.to_string()));
  message.set_device(escaped(transport.device));
  message.set_device_port(transport.device_port);
  message.set_state(std::string(report.state));
  message.set_shard(report.shard);
  message.set_age_seconds(in_seconds(report.age));
  message.set_idle_seconds(in_seconds(report.idle));
  message.set_send_threshold_bytes(transport.send_threshold);
  message.set_receive_threshold_bytes(transport.receive_threshold);
  message.set_credits(transport.credits);
  message.set_max_credits(transport.max_credits);
  message.set_remote_invalidation(transport.remote_invalidation);
  message.set_send_queue_depth(transport.send_queue_depth);
  message.set_send_queue_used(transport.send_queue_used);
  message.set_receive_queue_depth(transport.receive_queue_depth);
  message.set_receives_posted(transport.receives_posted);
  message.set_parked(transport.waiting_to_send);
  message.set_calls_in_flight(report.calls_in_flight);
  message.set_calls(report.calls);
  message.set_inline_bytes(report.inline_bytes);
  message.set_read_chunk_bytes(report.read_chunk_bytes);
  message.set_write_chunk_bytes(report.write_chunk_bytes);
  message.set_reply_chunk_bytes(report.reply_chunk_bytes);
}

void fill(const svc::SessionReport& report, std::span<const svc::ConnectionReport> connections,
          v1::Session& message) {
  message.set_id(report.id);
  message.set_host_name(escaped(report.host_name));
  message.set_age_seconds(in_seconds(report.age));
  for (const svc::SessionReport::Connection& bound : report.connections) {
    const auto found =
        std::ranges::lower_bound(connections, bound.id, {}, &svc::ConnectionReport::id);
    // The connection may have closed between the two reports.
    if (found != connections.end() && found->id == bound.id) {
      v1::Session::Path& path = *message.add_paths();
      path.set_name(escaped(bound.path));
      fill(*found, *path.mutable_connection());
    }
  }
}

void fill(const svc::CallReport& report, v1::Call& message) {
  message.set_connection(report.connection);
  message.set_peer(escaped(report.peer.to_string()));
  if (report.xid) {
    message.set_xid(*report.xid);
  }
  if (report.procedure) {
    fill_label(ProcedureLabel(*report.procedure), message);
  }
  message.set_age_seconds(in_seconds(report.age));
  message.set_waiting_for(std::string(report.waiting_for));
  message.set_user(escaped(report.user));
  message.set_export_(escaped(report.description.export_path));
  message.set_file(escaped(report.description.file));
}

std::string stuck_text(std::span<const svc::StuckDomain> domains) {
  std::string text;
  for (const svc::StuckDomain& stuck : domains) {
    text += (text.empty() ? "" : "; ") + stuck.text(Clock::now());
  }
  return escaped(text);
}

void fill(const DeviceReport& report, v1::Device& message) {
  message.set_name(escaped(report.name));
  message.set_firmware(escaped(report.firmware));
  message.set_problem(escaped(report.problem));
  for (const PortReport& port : report.ports) {
    v1::Device::Port& entry = *message.add_ports();
    entry.set_number(port.number);
    entry.set_state(port.state);
    entry.set_protocol(port.protocol);
    entry.set_interface(escaped(port.interface));
    entry.set_rate(escaped(port.rate));
    entry.set_mtu_bytes(port.mtu);
    entry.mutable_errors()->insert(port.errors.begin(), port.errors.end());
    entry.mutable_traffic()->insert(port.traffic.begin(), port.traffic.end());
  }
}

void fill(const ExportEntry& entry, v1::Export& message) {
  message.set_path(escaped(entry.path));
  message.set_options(escaped(entry.options));
}

void fill(const UpstreamEntry& entry, v1::Upstream& message) {
  message.set_url(escaped(entry.url));
  message.mutable_routes()->Add(entry.routes.begin(), entry.routes.end());
  message.set_state(entry.state);
  message.set_last_error(printable_message(entry.last_error));
  message.set_last_error_age_seconds(in_seconds(entry.last_error_age));
  fill_statistics(entry.statistics, message);
  fill_latency({.calls = entry.latency.count(), .latency = entry.latency},
               *message.mutable_latency_us());
}

void fill(const ConfigEntry& entry, v1::Setting& message) {
  message.set_key(escaped(entry.key));
  message.set_value(escaped(entry.value));
  message.set_origin(escaped(entry.origin));
  message.set_live(entry.live);
}

void fill(const svc::Event& event, v1::Event& message) {
  message.set_sequence(event.sequence);
  message.set_time(rfc3339(event.time));
  message.set_kind(kind_name(event.kind));
  message.set_connection(event.connection);
  message.set_subject(escaped(event.subject));
  message.set_reason(escaped(event.reason));
}

void fill(const Counts& counts, v1::Pool& message) {
  message.set_bytes(counts.at("pool_bytes"));
  message.set_low_watermark_bytes(counts.at("pool_low_watermark"));
  message.set_high_watermark_bytes(counts.at("pool_high_watermark"));
  message.set_budget_bytes(counts.at("pool_budget"));
}

void fill(const Snapshot& period, v1::Stats& message) {
  const Counts& counts = period.counts;
  message.set_seconds(period.time.count());
  fill_procedures(period.procedures, *message.mutable_procedures());
  fill_operations(period.operations, message);
  for (const auto& [name, count] : counts) {
    if (is_counter(name)) {
      (*message.mutable_counters())[name] = count;
    }
  }
  message.set_completions_per_poll(
      ratio(counts.at("completions"), static_cast<double>(counts.at("polls"))));
  fill(counts, *message.mutable_pool());
  message.set_reply_cache_bytes(counts.at("reply_cache_bytes"));
  for (const fs::ExportTraffic& traffic : period.exports) {
    fill_export(traffic, *message.add_exports());
  }
}

void fill(std::span<const svc::ProcedureReport> procedures, v1::ProgramList& message) {
  std::map<std::pair<uint32_t, uint32_t>, v1::Program> programs;
  for (const svc::ProcedureReport& report : procedures) {
    const svc::ProcedureName& name = report.name;
    if (!report.served || !name.program || !name.version) {
      continue;
    }
    v1::Program& program = programs[{*name.program, *name.version}];
    program.set_number(*name.program);
    program.set_version(*name.version);
    program.set_name(escaped(name.program_name));
    program.set_calls(program.calls() + report.calls);
    if (name.procedure) {
      v1::Program::Procedure& procedure = *program.add_procedures();
      procedure.set_number(*name.procedure);
      procedure.set_name(escaped(name.name));
      procedure.set_blocking(report.blocking);
      procedure.set_idempotent(report.idempotent);
    }
  }
  for (auto& [key, program] : programs) {
    *message.add_programs() = std::move(program);
  }
}

LoadMeter::LoadMeter(Controller& controller)
    : controller_(controller), take_busiest_(controller.watch_busiest(max_busiest)) {
  sample();
}

v1::Load LoadMeter::sample() {
  Snapshot now = Snapshot::of(controller_);
  const Snapshot period = now.since(last_);
  last_ = std::move(now);

  Tally all;
  for (const auto& [label, tally] : period.procedures) {
    all += tally;
  }
  uint64_t bytes = 0;
  for (const char* name :
       {"inline_bytes", "read_chunk_bytes", "write_chunk_bytes", "reply_chunk_bytes"}) {
    bytes += period.counts.at(name);
  }
  v1::Load load;
  load.set_seconds(period.time.count());
  load.set_calls_per_second(ratio(all.calls, load.seconds()));
  load.set_errors_per_second(ratio(all.errors, load.seconds()));
  load.set_bytes_per_second(ratio(bytes, load.seconds()));
  fill_latency(all, *load.mutable_latency_us());
  fill(period.counts, *load.mutable_pool());
  auto& procedures = *load.mutable_procedures();
  fill_procedures(period.procedures, procedures);
  std::sort(procedures.pointer_begin(), procedures.pointer_end(),
            [](const auto* a, const auto* b) { return a->calls() > b->calls(); });
  add_clients(load.seconds(), load);
  std::vector<fs::Busy> exports;
  for (const fs::ExportTraffic& each : period.exports) {
    if (each.calls != 0) {
      exports.push_back({each.path, each.calls, each.read_bytes + each.written_bytes});
    }
  }
  fs::Busiest busiest = take_busiest_();
  fill_busiest(std::move(exports), load.seconds(), *load.mutable_exports());
  fill_busiest(std::move(busiest.users), load.seconds(), *load.mutable_users());
  fill_busiest(std::move(busiest.files), load.seconds(), *load.mutable_files());
  return load;
}

void LoadMeter::add_clients(double seconds, v1::Load& load) {
  std::map<uint64_t, Traffic> traffic;
  std::map<std::string, v1::Load::Client> clients;
  for (const svc::ConnectionReport& connection :
       svc::Inspector(controller_.server()).connections()) {
    const Traffic before = last_traffic_[connection.id];
    const Traffic now{connection.calls, connection.inline_bytes + connection.read_chunk_bytes +
                                            connection.write_chunk_bytes +
                                            connection.reply_chunk_bytes};
    traffic[connection.id] = now;
    v1::Load::Client& client = clients[connection.peer.host()];
    client.set_connections(client.connections() + 1);
    client.set_calls_in_flight(client.calls_in_flight() + connection.calls_in_flight);
    client.set_calls_per_second(client.calls_per_second() +
                                ratio(now.calls - before.calls, seconds));
    client.set_bytes_per_second(client.bytes_per_second() +
                                ratio(now.bytes - before.bytes, seconds));
    load.set_calls_in_flight(load.calls_in_flight() + connection.calls_in_flight);
  }
  load.set_connections(traffic.size());
  last_traffic_ = std::move(traffic);

  auto& busiest = *load.mutable_clients();
  for (auto& [address, client] : clients) {
    client.set_address(escaped(address));
    busiest.Add(std::move(client));
  }
  std::sort(busiest.pointer_begin(), busiest.pointer_end(), [](const auto* a, const auto* b) {
    return a->calls_per_second() > b->calls_per_second();
  });
  while (static_cast<size_t>(busiest.size()) > max_busiest) {
    busiest.RemoveLast();
  }
}

}  // namespace rdmarpc::mgmt

// Turns the server's reports into the messages of admin.proto.
#pragma once

#include <chrono>
#include <span>

#include "mgmt/admin.pb.h"
#include "mgmt/controller.h"
#include "mgmt/devices.h"
#include "mgmt/statistics.h"

namespace rdmarpc::mgmt {

namespace v1 = admin::v1;

void fill(const svc::ListenerReport& report, v1::Listener& message);
void fill(const svc::ConnectionReport& report, v1::Connection& message);
/// `connections` are in the order of their ids.
void fill(const svc::SessionReport& report, std::span<const svc::ConnectionReport> connections,
          v1::Session& message);
void fill(const svc::CallReport& report, v1::Call& message);
/// Says why the server is degraded, and is empty if it is not.
std::string stuck_text(std::span<const svc::StuckDomain> domains);
void fill(const DeviceReport& report, v1::Device& message);
void fill(const ExportEntry& entry, v1::Export& message);
void fill(const UpstreamEntry& entry, v1::Upstream& message);
void fill(const ConfigEntry& entry, v1::Setting& message);
void fill(const svc::Event& event, v1::Event& message);
void fill(const Counts& counts, v1::Pool& message);
void fill(const Snapshot& period, v1::Stats& message);
void fill(std::span<const svc::ProcedureReport> procedures, v1::ProgramList& message);

/// Adds a message to a repeated field for each report.
template <class Report, class Field>
void fill_all(const std::vector<Report>& reports, Field* field) {
  for (const Report& report : reports) {
    fill(report, *field->Add());
  }
}

/// Measures the load between one sample and the next.
class LoadMeter {
 public:
  /// Both throw Error if a shard does not answer.
  explicit LoadMeter(Controller& controller);
  v1::Load sample();

 private:
  struct Traffic {
    uint64_t calls = 0;
    uint64_t bytes = 0;
  };

  void add_clients(double seconds, v1::Load& load);

  Controller& controller_;
  std::function<fs::Busiest()> take_busiest_;
  Snapshot last_;
  /// The key is the id of a connection.
  std::map<uint64_t, Traffic> last_traffic_;
};

}  // namespace rdmarpc::mgmt

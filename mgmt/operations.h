// Operations answers the requests of admin.proto, and knows nothing of gRPC.
#pragma once

#include <mutex>

#include "mgmt/reports.h"

namespace rdmarpc::mgmt {

/// Several threads may use this at once. Each answer() may throw Error.
class Operations {
 public:
  explicit Operations(Controller& controller)
      : controller_(controller), server_(controller.server()), inspector_(server_) {}

  v1::Status answer(const v1::GetStatusRequest& request);
  v1::ListenerList answer(const v1::ListListenersRequest& request);
  v1::Listener answer(const v1::AddListenerRequest& request);
  v1::Done answer(const v1::RemoveListenerRequest& request);
  v1::ExportList answer(const v1::ListExportsRequest& request);
  v1::Export answer(const v1::AddExportRequest& request);
  v1::Export answer(const v1::ChangeExportRequest& request);
  v1::Done answer(const v1::RemoveExportRequest& request);
  v1::RouteList answer(const v1::ListRoutesRequest& request);
  v1::AllowList answer(const v1::ListAllowedRequest& request);
  v1::AllowList answer(const v1::AddAllowedRequest& request);
  v1::AllowList answer(const v1::RemoveAllowedRequest& request);
  v1::ConnectionList answer(const v1::ListConnectionsRequest& request);
  v1::Connection answer(const v1::GetConnectionRequest& request);
  v1::Done answer(const v1::CloseConnectionRequest& request);
  v1::SessionList answer(const v1::ListSessionsRequest& request);
  v1::LockList answer(const v1::ListLocksRequest& request);
  v1::LocksReleased answer(const v1::ReleaseLocksRequest& request);
  v1::ClientList answer(const v1::ListClientsRequest& request);
  v1::ClientDetails answer(const v1::GetClientRequest& request);
  v1::Done answer(const v1::ExpireClientRequest& request);
  v1::CallList answer(const v1::ListCallsRequest& request);
  v1::ProgramList answer(const v1::ListProgramsRequest& request);
  v1::DeviceList answer(const v1::ListDevicesRequest& request);
  v1::Stats answer(const v1::GetStatsRequest& request);
  v1::Stats answer(const v1::ResetStatsRequest& request);
  v1::Config answer(const v1::GetConfigRequest& request);
  v1::Setting answer(const v1::SetConfigRequest& request);
  v1::Reload answer(const v1::ReloadConfigRequest& request);
  v1::LogLevel answer(const v1::GetLogLevelRequest& request);
  v1::LogLevel answer(const v1::SetLogLevelRequest& request);
  v1::Done answer(const v1::DrainRequest& request);
  v1::EventList answer(const v1::ListEventsRequest& request);

  /// Waits up to `wait` for the first event.
  v1::EventList events_after(uint64_t sequence, std::chrono::milliseconds wait);
  /// Says whether any listener is listening, and does not throw.
  bool is_serving();

  Controller& controller() const { return controller_; }

 private:
  v1::Stats stats(bool reset);

  Controller& controller_;
  Server& server_;
  svc::Inspector inspector_;
  const std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  std::mutex baseline_mutex_;
  Snapshot baseline_;
};

}  // namespace rdmarpc::mgmt

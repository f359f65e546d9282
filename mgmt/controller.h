// Every change that an operator makes goes through here. The base class acts on a plain Server.
// The daemon overrides it, to keep its own record of its configuration and to add exports.
//
// The functions are called on gRPC's threads, several at a time. They throw InvalidArgument for
// what is wrong as written and Error for the rest, and the operator sees what(). All text that
// they take and return is raw: the caller escapes it.
#pragma once

#include <mutex>
#include <string>
#include <vector>

#include "base/histogram.h"
#include "fs/activity/reports.h"
#include "programs/nfs4/server/operation_counts.h"
#include "rdmarpc/error.h"
#include "rdmarpc/lock_manager.h"
#include "rdmarpc/log.h"
#include "rdmarpc/nfs4.h"
#include "rdmarpc/server.h"

namespace rdmarpc::mgmt {

class Unsupported : public Error {
 public:
  using Error::Error;
};

struct ExportEntry {
  /// The path is absolute.
  std::string path;
  /// Options are written as in exports(5), like "ro,allow=192.0.2.0/24", and may be empty.
  std::string options;
};

/// A service reports such numbers. The name is that of a field in admin.proto, and of a metric.
struct Statistic {
  enum class Kind { counter, gauge };

  std::string name;
  Kind kind = Kind::counter;
  uint64_t value = 0;
  std::string help;
};

/// An upstream is a server that calls are forwarded to. admin.proto describes the fields.
struct UpstreamEntry {
  std::string url;
  std::vector<std::string> routes;
  std::string state;
  std::string last_error;
  std::chrono::nanoseconds last_error_age{};
  /// The metrics call each upstream_NAME.
  std::vector<Statistic> statistics;
  LatencyHistogram latency;
};

struct ClientStates {
  nfs::ClientEntry client;
  /// The request's limit may have left some out.
  std::vector<nfs::StateEntry> states;
};

struct ConfigEntry {
  std::string key;
  std::string value;
  /// The origin is "default", "command line", "FILE:LINE" or "rdmarpcctl".
  std::string origin;
  /// A live key can change without a restart.
  bool live = false;
};

struct ReloadOutcome {
  /// The new values of these keys are in effect.
  std::vector<std::string> changed;
  /// These keys keep their old values.
  std::vector<std::string> need_restart;
};

class Controller {
 public:
  explicit Controller(Server& server) : server_(server) {}
  virtual ~Controller() = default;
  Controller(const Controller&) = delete;
  Controller& operator=(const Controller&) = delete;

  Server& server() const { return server_; }

  /// Returns the URL with its real address and port.
  virtual Url add_listener(const std::string& url, const ListenOptions& options);
  virtual void remove_listener(const std::string& url);
  /// Does what svc::Inspector::drain() does.
  virtual void drain();

  /// Adding a network that is on the list changes nothing.
  virtual void allow(const Network& network);
  /// Throws Error if the network is not on the list. Once the last network has gone, nobody may
  /// connect.
  virtual void disallow(const Network& network);

  virtual void change_log_level(LogLevel level);

  // A plain server has no upstreams and no exports.

  virtual std::vector<UpstreamEntry> upstreams() { return {}; }
  virtual std::vector<fs::ExportTraffic> export_traffic() { return {}; }
  virtual std::vector<nfs4::OperationReport> version4_operations() { return {}; }
  /// As fs::Activity::watch().
  virtual std::function<fs::Busiest()> watch_busiest(size_t /*limit*/) {
    return [] { return fs::Busiest{}; };
  }

  // A plain server has none of the rest, and throws Unsupported.

  virtual std::vector<ExportEntry> exports();
  /// Returns the export as exports() lists it.
  virtual ExportEntry add_export(const ExportEntry& entry);
  /// Returns the export as exports() lists it.
  virtual ExportEntry change_export(const ExportEntry& entry);
  virtual void remove_export(const std::string& path);

  virtual nfs::LockReport locks(const std::optional<Address>& client, size_t limit);
  /// Returns how many locks were released.
  virtual size_t release_locks(const Address& client);

  /// Says why NFS version 4 is not served, with the fix, or nothing.
  virtual std::string why_no_version4();
  /// These are the clients of NFS version 4.
  virtual std::vector<nfs::ClientEntry> clients();
  virtual ClientStates client(uint64_t number, size_t limit);
  virtual void expire_client(uint64_t number);

  virtual std::vector<ConfigEntry> config();
  /// A list takes several words, which replace it. Throws Error if the key needs a restart.
  virtual ConfigEntry set_config(const std::string& key, const std::vector<std::string>& words);
  virtual ReloadOutcome reload();

 protected:
  /// Throws the Error for removing a network that is not on the allow list.
  [[noreturn]] static void refuse_unlisted(const Network& network);

 private:
  Server& server_;
  std::mutex allow_mutex_;
};

}  // namespace rdmarpc::mgmt

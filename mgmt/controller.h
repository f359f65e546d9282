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

#include "rdmarpc/error.h"
#include "rdmarpc/log.h"
#include "rdmarpc/server.h"
#include "svc/inspection/latency.h"

namespace rdmarpc::mgmt {

class Unsupported : public Error {
 public:
  using Error::Error;
};

struct ExportEntry {
  /// Absolute.
  std::string path;
  /// In the manner of exports(5): "ro,allow=192.0.2.0/24". May be empty.
  std::string options;
};

/// A server that calls are forwarded to. admin.proto describes the fields.
struct UpstreamEntry {
  std::string url;
  std::vector<std::string> routes;
  std::string state;
  std::string last_error;
  std::chrono::nanoseconds last_error_age{};
  uint64_t connections = 0;
  uint64_t pending_calls = 0;
  uint64_t calls = 0;
  uint64_t callbacks = 0;
  uint64_t callback_replies = 0;
  uint64_t failures = 0;
  svc::LatencyHistogram latency;
};

struct ConfigEntry {
  std::string key;
  /// The value in effect.
  std::string value;
  /// "default", "command line", "FILE:LINE" or "rdmarpcctl".
  std::string origin;
  /// Whether it can change without a restart.
  bool live = false;
};

struct ReloadOutcome {
  /// The keys whose new values are in effect.
  std::vector<std::string> changed;
  /// The keys whose new values are not.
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
  /// As svc::Inspector::drain().
  virtual void drain();

  /// Adding a network that is on the list changes nothing.
  virtual void allow(const Network& network);
  /// Throws Error if it is not on the list. Once the last one has gone, nobody may connect.
  virtual void disallow(const Network& network);

  virtual void change_log_level(LogLevel level);

  /// A plain server has none.
  virtual std::vector<UpstreamEntry> upstreams() { return {}; }

  // A plain server has none of the rest, and throws Unsupported.

  virtual std::vector<ExportEntry> exports();
  /// Returns the export as exports() lists it.
  virtual ExportEntry add_export(const ExportEntry& entry);
  virtual void remove_export(const std::string& path);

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

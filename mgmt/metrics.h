#pragma once

#include <memory>
#include <string>

#include "mgmt/controller.h"

namespace prometheus {
class Collectable;
class Exposer;
}  // namespace prometheus

namespace rdmarpc::mgmt {

/// Serves a server's statistics to Prometheus. No label comes from a peer.
class MetricsEndpoint {
 public:
  /// Its threads inherit the caller's signal mask. Throws Error.
  MetricsEndpoint(Controller& controller, const std::string& host_port);
  ~MetricsEndpoint();
  MetricsEndpoint(const MetricsEndpoint&) = delete;
  MetricsEndpoint& operator=(const MetricsEndpoint&) = delete;

  const std::string& url() const { return url_; }

 private:
  std::shared_ptr<prometheus::Collectable> collector_;
  std::unique_ptr<prometheus::Exposer> exposer_;
  std::string url_;
};

}  // namespace rdmarpc::mgmt

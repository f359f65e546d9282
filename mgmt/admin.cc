#include "rdmarpc/admin.h"

#include <unistd.h>

#include <future>

#include "base/log.h"
#include "base/thread.h"
#include "mgmt/endpoint.h"
#include "mgmt/metrics.h"

namespace rdmarpc {
namespace {

/// gRPC and the HTTP server start threads at any time, and those inherit the signal mask.
template <class Function>
void with_signals_blocked(Function function) {
  std::packaged_task<void()> task(std::move(function));
  start_thread("rpc-admin", [&task] { task(); }).join();
  task.get_future().get();
}

std::optional<mgmt::Tls> read_tls(const AdminOptions& options) {
  if (!options.metrics.empty()) {
    mgmt::check_host_port(options.metrics, "metrics", "HOST:PORT");
  }
  if (options.address == "off") {
    return std::nullopt;
  }
  return mgmt::Tls{options.tls_certificate, options.tls_key, options.tls_ca}.read_for(
      options.address);
}

std::unique_ptr<mgmt::Endpoint> open_endpoint(mgmt::Controller& controller,
                                              const AdminOptions& options) {
  if (const std::optional<mgmt::Tls> tls = read_tls(options)) {
    return mgmt::Endpoint::on_tcp(controller, options.address, *tls);
  }
  std::unique_ptr<mgmt::UnixListener> listener;
  if (const std::optional<std::string> path = mgmt::unix_path(options.address)) {
    listener = std::make_unique<mgmt::UnixListener>(*path);
  } else if (options.address.empty()) {
    try {
      listener = mgmt::UnixListener::at_default_place();
    } catch (const Error& error) {
      log(LogLevel::warning, "rdmarpcctl cannot reach this server: {}", error.what());
    }
  }
  return listener ? mgmt::Endpoint::on_socket(controller, std::move(listener)) : nullptr;
}

}  // namespace

void AdminOptions::validate() const { read_tls(*this); }

struct Admin::State {
  ~State() {
    try {
      with_signals_blocked([this] {
        endpoint.reset();
        metrics.reset();
      });
    } catch (const std::exception& error) {
      log(LogLevel::debug, "ending administration on the caller's thread: {}", error.what());
    }
  }

  void start(mgmt::Controller& controller, const AdminOptions& options) {
    with_signals_blocked([&] {
      endpoint = open_endpoint(controller, options);
      if (!options.metrics.empty()) {
        metrics.emplace(controller, options.metrics);
      }
    });
  }

  const pid_t process = getpid();
  std::optional<mgmt::Controller> own_controller;
  std::unique_ptr<mgmt::Endpoint> endpoint;
  std::optional<mgmt::MetricsEndpoint> metrics;
};

Admin::Admin(Server& server, const AdminOptions& options) : state_(std::make_unique<State>()) {
  state_->start(state_->own_controller.emplace(server), options);
}

Admin::Admin(mgmt::Controller& controller, const AdminOptions& options)
    : state_(std::make_unique<State>()) {
  mgmt::capture_grpc_log();
  state_->start(controller, options);
}

Admin::~Admin() {
  // The child of a fork() has no threads to stop, and the socket's name is its parent's.
  if (state_->process != getpid()) {
    [[maybe_unused]] const State* const abandoned = state_.release();
  }
}

std::string Admin::address() const { return state_->endpoint ? state_->endpoint->address() : ""; }

std::string Admin::metrics_url() const { return state_->metrics ? state_->metrics->url() : ""; }

}  // namespace rdmarpc

// No other file of the server includes gRPC, which is slow to compile.
#include "mgmt/endpoint.h"

#include <grpc/grpc.h>
#include <grpc/support/log.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/resource_quota.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <grpcpp/server_posix.h>
#include <poll.h>
#include <sys/eventfd.h>

#include <future>
#include <semaphore>

#include "base/descriptors.h"
#include "base/log.h"
#include "base/thread.h"
#include "mgmt/admin.grpc.pb.h"
#include "mgmt/foreign_sockets.h"
#include "mgmt/operations.h"
#include "mgmt/text.h"

namespace rdmarpc::mgmt {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

/// Each watcher keeps a thread, and must leave some for requests.
constexpr int max_watchers = 32;
constexpr int max_threads = 96;
/// A watcher's thread notices within this time that its client or the server has gone.
constexpr auto watch_step = 100ms;
/// gRPC drops a reply whose metadata, which carries the message, is over 8 KiB once encoded.
constexpr size_t max_message_size = 1024;

grpc::Status failure(grpc::StatusCode code, std::string_view message) {
  return {code, printable_message(message.substr(0, max_message_size))};
}

template <class Function>
grpc::Status guarded(const Function& function) {
  try {
    function();
    return grpc::Status::OK;
  } catch (const InvalidArgument& error) {
    return failure(grpc::INVALID_ARGUMENT, error.what());
  } catch (const Unsupported& error) {
    return failure(grpc::UNIMPLEMENTED, error.what());
  } catch (const Error& error) {
    return failure(grpc::FAILED_PRECONDITION, error.what());
  } catch (const std::exception& error) {
    return failure(grpc::INTERNAL, error.what());
  }
}

class Service final : public v1::Admin::Service {
 public:
  explicit Service(Operations& operations) : operations_(operations) {}

#define RDMARPC_UNARY(Method, Response)                                         \
  grpc::Status Method(grpc::ServerContext*, const v1::Method##Request* request, \
                      v1::Response* response) override {                        \
    return guarded([&] { *response = operations_.answer(*request); });          \
  }
  RDMARPC_UNARY(GetStatus, Status)
  RDMARPC_UNARY(ListListeners, ListenerList)
  RDMARPC_UNARY(AddListener, Listener)
  RDMARPC_UNARY(RemoveListener, Done)
  RDMARPC_UNARY(ListExports, ExportList)
  RDMARPC_UNARY(AddExport, Export)
  RDMARPC_UNARY(ChangeExport, Export)
  RDMARPC_UNARY(RemoveExport, Done)
  RDMARPC_UNARY(ListRoutes, RouteList)
  RDMARPC_UNARY(ListAllowed, AllowList)
  RDMARPC_UNARY(AddAllowed, AllowList)
  RDMARPC_UNARY(RemoveAllowed, AllowList)
  RDMARPC_UNARY(ListConnections, ConnectionList)
  RDMARPC_UNARY(GetConnection, Connection)
  RDMARPC_UNARY(CloseConnection, Done)
  RDMARPC_UNARY(ListSessions, SessionList)
  RDMARPC_UNARY(ListLocks, LockList)
  RDMARPC_UNARY(ReleaseLocks, LocksReleased)
  RDMARPC_UNARY(ListClients, ClientList)
  RDMARPC_UNARY(GetClient, ClientDetails)
  RDMARPC_UNARY(ExpireClient, Done)
  RDMARPC_UNARY(ListCalls, CallList)
  RDMARPC_UNARY(ListPrograms, ProgramList)
  RDMARPC_UNARY(ListDevices, DeviceList)
  RDMARPC_UNARY(GetStats, Stats)
  RDMARPC_UNARY(ResetStats, Stats)
  RDMARPC_UNARY(GetConfig, Config)
  RDMARPC_UNARY(SetConfig, Setting)
  RDMARPC_UNARY(ReloadConfig, Reload)
  RDMARPC_UNARY(GetLogLevel, LogLevel)
  RDMARPC_UNARY(SetLogLevel, LogLevel)
  RDMARPC_UNARY(Drain, Done)
  RDMARPC_UNARY(ListEvents, EventList)
#undef RDMARPC_UNARY

  grpc::Status WatchEvents(grpc::ServerContext* context, const v1::WatchEventsRequest* request,
                           grpc::ServerWriter<v1::EventList>* writer) override {
    return watch([&] {
      uint64_t last = request->after();
      Clock::time_point heartbeat = Clock::now();
      while (is_wanted(*context)) {
        const v1::EventList list = operations_.events_after(last, watch_step);
        if (!list.events().empty()) {
          last = list.events().rbegin()->sequence();
        } else if (Clock::now() < heartbeat) {
          continue;
        }
        if (!writer->Write(list)) {
          return;
        }
        heartbeat = Clock::now() + 1s;
      }
    });
  }

  grpc::Status WatchLoad(grpc::ServerContext* context, const v1::WatchLoadRequest* request,
                         grpc::ServerWriter<v1::Load>* writer) override {
    return watch([&] {
      const auto interval = request->interval_ms() != 0 ? request->interval_ms() * 1ms : 1s;
      if (interval < 100ms || interval > 1h) {
        throw InvalidArgument("the interval is out of range; give one from 100ms to 1h");
      }
      LoadMeter meter(operations_.controller());
      for (Clock::time_point due = Clock::now() + interval; is_wanted(*context);) {
        if (const Clock::time_point now = Clock::now(); now < due) {
          std::this_thread::sleep_until(std::min(due, now + watch_step));
        } else if (writer->Write(meter.sample())) {
          due = Clock::now() + interval;
        } else {
          return;
        }
      }
    });
  }

  void stop_watchers() { stopping_ = true; }

 private:
  bool is_wanted(const grpc::ServerContext& context) const {
    return !stopping_ && !context.IsCancelled();
  }

  template <class Function>
  grpc::Status watch(const Function& function) {
    if (!watcher_places_.try_acquire()) {
      return {grpc::RESOURCE_EXHAUSTED,
              fmt::format("{} clients are watching already; end one of them", max_watchers)};
    }
    const grpc::Status status = guarded(function);
    watcher_places_.release();
    return stopping_ ? grpc::Status(grpc::UNAVAILABLE, "the server is stopping") : status;
  }

  Operations& operations_;
  std::counting_semaphore<> watcher_places_{max_watchers};
  std::atomic<bool> stopping_{false};
};

class GrpcEndpoint final : public Endpoint {
 public:
  GrpcEndpoint(Controller& controller, std::unique_ptr<UnixListener> listener)
      : operations_(controller),
        listener_(std::move(listener)),
        address_("unix:" + listener_->path()) {
    start(*new_builder());
  }

  GrpcEndpoint(Controller& controller, const Address& address, const Tls& tls)
      : operations_(controller), address_(address.to_string()) {
    grpc::SslServerCredentialsOptions options(
        GRPC_SSL_REQUEST_AND_REQUIRE_CLIENT_CERTIFICATE_AND_VERIFY);
    options.pem_root_certs = tls.ca;
    options.pem_key_cert_pairs.push_back({tls.key, tls.certificate});
    int port = 0;
    start(
        new_builder()
            // With SO_REUSEPORT, a second server could share the port and get half of the requests.
            ->AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0)
            // Keepalives free the thread of a watcher whose machine has gone.
            .AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 60'000)
            .AddChannelArgument(GRPC_ARG_SERVER_HANDSHAKE_TIMEOUT_MS, 10'000)
            .AddListeningPort(address_, grpc::SslServerCredentials(options), &port));
    bound_ = address.with_port(static_cast<uint16_t>(port));
    address_ = bound_.to_string();
  }

  ~GrpcEndpoint() override {
    eventfd_write(stop_.get(), 1);
    // gRPC waits for ever to finish a write to a full socket, whatever its deadline.
    if (stopped_.get_future().wait_for(1s) == std::future_status::timeout) {
      if (listener_) {
        listener_->shut_down_connections();
      } else {
        shut_down_connections_to(bound_);
      }
    }
    thread_.join();
  }

  const std::string& address() const override { return address_; }

 private:
  static std::unique_ptr<grpc::ServerBuilder> new_builder() {
    // This is never undone: after a write that had to wait, grpc_shutdown() takes up to 10 s.
    grpc_init();
    grpc::EnableDefaultHealthCheckService(true);
    grpc::reflection::InitProtoReflectionServerBuilderPlugin();
    return std::make_unique<grpc::ServerBuilder>();
  }

  void start(grpc::ServerBuilder& builder) {
    grpc::ResourceQuota quota;
    builder.SetResourceQuota(quota.SetMaxThreads(max_threads)).RegisterService(&service_);
    server_ = stop_ ? builder.BuildAndStart() : nullptr;
    if (!server_) {
      throw Error(fmt::format("gRPC cannot serve on {}; the log level debug shows why", address_));
    }
    report_health();
    thread_ = start_thread("rpc-admin", [this] {
      run();
      service_.stop_watchers();
      server_->Shutdown(std::chrono::system_clock::now() + 3 * watch_step);
      stopped_.set_value();
    });
  }

  void report_health() {
    const bool serving = operations_.is_serving();
    for (const char* name : {"", v1::Admin::service_full_name()}) {
      server_->GetHealthCheckService()->SetServingStatus(name, serving);
    }
  }

  /// Accepts connections on the unix socket. The health status is updated each second and before
  /// each accept.
  void run() {
    std::array<pollfd, 2> watched{
        {{stop_.get(), POLLIN}, {listener_ ? listener_->fd() : -1, POLLIN}}};
    while (poll(watched.data(), watched.size(), 1000) <= 0 || watched[0].revents == 0) {
      report_health();
      if (watched[1].revents == 0) {
        continue;
      }
      if (Fd connection = listener_->accept()) {
        grpc::AddInsecureChannelFromFd(server_.get(), connection.release());
      } else {
        poll(watched.data(), 1, 100);  // Without descriptors, the loop would spin.
      }
    }
  }

  /// These descriptors are reserved for gRPC itself, its clients and the metrics' clients.
  DescriptorReserve descriptors_{64};
  Operations operations_;
  Service service_{operations_};
  std::unique_ptr<UnixListener> listener_;
  /// gRPC listens on this TCP address if there is no `listener_`.
  Address bound_;
  std::string address_;
  std::unique_ptr<grpc::Server> server_;
  Fd stop_{eventfd(0, EFD_CLOEXEC)};
  std::promise<void> stopped_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Endpoint> Endpoint::on_socket(Controller& controller,
                                              std::unique_ptr<UnixListener> listener) {
  return std::make_unique<GrpcEndpoint>(controller, std::move(listener));
}

std::unique_ptr<Endpoint> Endpoint::on_tcp(Controller& controller, const std::string& host_port,
                                           const Tls& tls) {
  return std::make_unique<GrpcEndpoint>(controller, bindable_address(host_port, "administration"),
                                        tls);
}

void capture_grpc_log() {
  gpr_set_log_function(
      [](gpr_log_func_args* entry) { log(LogLevel::debug, "gRPC: {}", entry->message); });
}

}  // namespace rdmarpc::mgmt

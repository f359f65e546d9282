// No other file of rdmarpcctl includes gRPC, which is slow to compile.
#include "cmd/rdmarpcctl/session.h"

#include <google/protobuf/message.h>
#include <grpc/support/log.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/create_channel_posix.h>
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <cstdlib>

#include "base/log.h"
#include "cmd/common/units.h"
#include "mgmt/text.h"
#include "mgmt/unix_socket.h"
#include "rdmarpc/error.h"

namespace rdmarpc::cmd {
namespace {

using Message = AdminSession::Message;
using Clock = std::chrono::system_clock;

void default_from(const char* variable, std::string& value) {
  if (const char* const text = std::getenv(variable); text != nullptr && value.empty()) {
    value = text;
  }
}

AdminTarget completed(AdminTarget target) {
  if (target.timeout.count() == 0) {
    throw InvalidArgument("--timeout: no request can end in no time; write one like 30s");
  }
  default_from("RDMARPC_ADMIN", target.address);
  if (!target.address.empty() && !mgmt::unix_path(target.address)) {
    default_from("RDMARPC_ADMIN_CERT", target.tls.certificate);
    default_from("RDMARPC_ADMIN_KEY", target.tls.key);
    default_from("RDMARPC_ADMIN_CA", target.tls.ca);
  }
  return target;
}

/// Fills in the address if there is none.
std::shared_ptr<grpc::Channel> open_channel(AdminTarget& target) {
  // gRPC's own log is off unless the user asks for it, so that an error is one line.
  if (std::getenv("GRPC_VERBOSITY") == nullptr) {
    gpr_set_log_function([](gpr_log_func_args*) {});
  }
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  if (const std::optional<mgmt::Tls> tls = target.tls.read_for(target.address)) {
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    return grpc::CreateCustomChannel("dns:///" + target.address,
                                     grpc::SslCredentials({tls->ca, tls->key, tls->certificate}),
                                     arguments);
  }
  if (target.address.empty()) {
    target.address = "unix:" + mgmt::find_default_socket();
  }
  return grpc::CreateCustomInsecureChannelFromFd(
      "localhost", mgmt::connect_unix(*mgmt::unix_path(target.address)).release(), arguments);
}

/// One request and its responses, a step at a time. Unary and streaming methods look the same.
class Exchange {
 public:
  Exchange(const std::shared_ptr<grpc::Channel>& channel, const Message& request,
           Clock::time_point deadline)
      : deadline_(deadline) {
    const std::string& type = request.GetDescriptor()->name();
    method_ = "/rdmarpc.admin.v1.Admin/" + type.substr(0, type.rfind("Request"));
    // Telling the server the deadline keeps it from starting a change after this client has timed
    // out.
    if (!type.starts_with("Watch")) {
      context_.set_deadline(deadline);
    }
    stream_ = grpc::TemplatedGenericStub<Message, Message>(channel).PrepareCall(&context_, method_,
                                                                                &queue_);
    stream_->StartCall(this);
    if (step()) {
      stream_->WriteLast(request, {}, this);
      step();
    }
  }

  ~Exchange() {
    context_.TryCancel();
    queue_.Shutdown();
    for (void* tag = nullptr; queue_.Next(&tag, &ok_);) {
    }
  }

  void extend(Clock::time_point deadline) { deadline_ = deadline; }

  bool read(Message& response) {
    stream_->Read(&response, this);
    return step();
  }

  grpc::Status finish() {
    grpc::Status status;
    stream_->Finish(&status, this);
    step();
    return expired_ && !status.ok() ? grpc::Status(grpc::DEADLINE_EXCEEDED, "") : status;
  }

 private:
  bool step() {
    void* tag = nullptr;
    if (queue_.AsyncNext(&tag, &ok_, deadline_) == grpc::CompletionQueue::TIMEOUT) {
      expired_ = true;
      context_.TryCancel();
      queue_.Next(&tag, &ok_);
    }
    return ok_;
  }

  Clock::time_point deadline_;
  std::string method_;
  grpc::CompletionQueue queue_;
  grpc::ClientContext context_;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<Message, Message>> stream_;
  bool ok_ = false;
  bool expired_ = false;
};

}  // namespace

struct AdminSession::State {
  [[noreturn]] void fail(const grpc::Status& status, bool was_answering) const {
    const std::string address = escaped(target.address);
    const std::string message = mgmt::printable_message(status.error_message());
    switch (status.error_code()) {
      case grpc::INVALID_ARGUMENT:
        throw InvalidArgument(message);
      case grpc::DEADLINE_EXCEEDED:
        throw Error(fmt::format(
            "no answer from {} within {}, though a change may yet take effect; see the server's "
            "log, or raise --timeout",
            address, print_duration(target.timeout)));
      case grpc::OK:
      case grpc::CANCELLED:
      case grpc::UNAVAILABLE:
        if (was_answering || mgmt::unix_path(target.address)) {
          throw Error(fmt::format("lost the server at {}: {}; see its log", address, message));
        }
        throw Error(fmt::format(
            "cannot reach {}: {}; check that the server is running, that its certificate names "
            "that host, and that each end's certificate comes from the other's CA",
            address, message));
      case grpc::UNIMPLEMENTED:
        throw Error(message.empty() ? "this server does not know the request; upgrade it"
                                    : message);
      default:
        throw Error(message);
    }
  }

  AdminTarget target;
  std::shared_ptr<grpc::Channel> channel;
};

AdminSession::AdminSession(const AdminTarget& target) : state_(std::make_unique<State>()) {
  state_->target = completed(target);
  state_->channel = open_channel(state_->target);
}

AdminSession::~AdminSession() = default;

bool AdminSession::is_local() const { return mgmt::unix_path(state_->target.address).has_value(); }

void AdminSession::call(const Message& request, Message& response) {
  Exchange exchange(state_->channel, request, Clock::now() + state_->target.timeout);
  const bool answered = exchange.read(response);
  if (const grpc::Status status = exchange.finish(); !answered || !status.ok()) {
    state_->fail(status, false);
  }
}

void AdminSession::watch(const Message& request, Message& response,
                         std::chrono::milliseconds interval, const std::function<bool()>& more) {
  const auto deadline = [&] { return Clock::now() + interval + state_->target.timeout; };
  Exchange exchange(state_->channel, request, deadline());
  bool was_answering = false;
  for (; exchange.read(response); was_answering = true) {
    if (!more()) {
      return;
    }
    exchange.extend(deadline());
  }
  state_->fail(exchange.finish(), was_answering);
}

}  // namespace rdmarpc::cmd

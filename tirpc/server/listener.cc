// rdmarpc_svc_create() makes a Server whose shard queues calls for the svc_run thread.
//
// libtirpc sees two transports. The Listener's descriptor is its Inbox's. Only
// svc_getreq_common reaches the registered programs, and it finds transports by descriptor, so the
// CallerXprt that is being served is registered under a second descriptor, which is never readable.
#include <poll.h>
#include <sys/eventfd.h>

#include <deque>

#include "base/fd.h"
#include "base/guarded.h"
#include "base/log.h"
#include "rdmarpc/server.h"
#include "tirpc/at_exit.h"
#include "tirpc/errors.h"
#include "tirpc/server/caller_xprt.h"
#include "tirpc/server/inbox.h"
#include "tirpc/uncancellable.h"

namespace rdmarpc::tirpc {
namespace {

// After this many calls the program's other transports get their turn.
constexpr int calls_per_turn = 16;
constexpr std::chrono::seconds exit_timeout{1};

BoundedLog handler_log;

Fd make_eventfd() {
  Fd fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
  if (!fd) {
    const int error = errno;
    throw Error(fmt::format("cannot make an eventfd: {}; raise the limit on open files (ulimit -n)",
                            errno_text(error)),
                error);
  }
  return fd;
}

std::vector<Network> parse_allow_list(const char* text) {
  std::string_view rest = text != nullptr ? text : "0.0.0.0/0,::/0";
  std::vector<Network> networks;
  constexpr std::string_view separators = ", ";
  do {
    const size_t end = std::min(rest.find_first_of(separators), rest.size());
    networks.push_back(Network::parse(rest.substr(0, end)));
    rest.remove_prefix(std::min(rest.find_first_not_of(separators, end), rest.size()));
  } while (!rest.empty());
  return networks;
}

ServerOptions server_options(const rdmarpc_options& options) {
  ServerOptions result{.transport = transport_options(options),
                       .allow = parse_allow_list(options.allow),
                       .shards = 1};
  result.pool_budget = std::max(result.pool_budget, result.transport.max_payload * 8);
  return result;
}

/// A Service holds the server and the calls that wait for the svc_run thread. Any thread may use
/// it.
class Service {
 public:
  explicit Service(const rdmarpc_options& options) : server_(server_options(options)) {
    server_.set_catch_all(RawProcedure{.handler = [this](Call call) { put(std::move(call)); },
                                       .idempotent = true,
                                       .once_in_sessions = true});
  }

  Url listen(std::string_view url) { return server_.listen(url); }
  Inbox& inbox() { return inbox_; }
  bool is_inherited() const { return inbox_.is_inherited(); }

  /// The replies that have been made are sent. Calls that have not run lose their connections.
  void stop() {
    std::deque<Call> unstarted = inbox_.close();
    std::ranges::for_each(unstarted, drop);
    server_.stop();
  }

 private:
  static void drop(Call& call) { CallerXprt::drop(call, "the server is shutting down"); }

  void put(Call call) {
    if (!inbox_.put(call)) {
      drop(call);
    }
  }

  Inbox inbox_;
  Server server_;
};

// xprt_register() does not report a failure.
bool is_registered(int fd) {
  return std::any_of(svc_pollfd, svc_pollfd + svc_max_pollfd,
                     [fd](const pollfd& each) { return each.fd == fd; });
}

class Listener final : public Xprt {
 public:
  Listener(std::string_view url, const rdmarpc_options& options)
      : Xprt(operations), bindings_(options), service_(std::make_shared<Service>(options)) {
    const Url bound = service_->listen(url);
    set_local(bound.scheme, Address::parse(bound.host, bound.port.value_or(0)).value_or(Address()));
    run_at_exit(service_, exit_timeout, [&service = *service_] { service.stop(); });
    xp_fd = service_->inbox().descriptor();
    // A place in svc_pollfd is taken now, so that serving never makes that array grow.
    switch_to(std::make_shared<CallerXprt>());
    xprt_register(this);
    if (!is_registered(xp_fd) || !is_registered(caller_fd_.get())) {
      unregister();
      throw Error(
          "libtirpc has no room for another descriptor; raise the limit on open files "
          "(ulimit -n) before the first transport is made",
          EMFILE);
    }
  }

 private:
  static Listener& of(SVCXPRT* xprt) { return *static_cast<Listener*>(xprt); }

  static bool_t receive(SVCXPRT* xprt, rpc_msg* /*message*/) {
    Listener& self = of(xprt);
    if (self.service_->is_inherited()) {
      self.refuse_to_serve();
      return FALSE;
    }
    if (self.serving_) {
      // A handler runs a loop of its own, for its other transports, which must not spin on this.
      self.service_->inbox().set_paused(true);
      return FALSE;
    }
    self.serve();
    if (self.destroyed_) {
      // libtirpc checks that a transport is still registered before it touches it again.
      destroy(xprt);
    }
    return FALSE;
  }

  static void destroy(SVCXPRT* xprt) {
    Listener& self = of(xprt);
    self.destroyed_ = true;
    if (self.serving_) {
      return;
    }
    self.unregister();
    // After fork() there are no threads to stop, and the connections are the parent's.
    if (!self.service_->is_inherited()) {
      const Uncancellable uncancellable;
      self.service_->stop();
      delete &self;
    }
  }

  // The calls that were waiting at the fork are the parent's, and must not run here as well.
  void refuse_to_serve() {
    log(LogLevel::error, "cannot serve port {}: {}", xp_port, inherited_text);
    set_last_error(inherited_text);
    unregister();
    // Otherwise svc_run would sleep for ever, and the program would seem to be serving.
    if (std::all_of(svc_pollfd, svc_pollfd + svc_max_pollfd,
                    [](const pollfd& each) { return each.fd < 0; })) {
      svc_exit();
    }
  }

  /// The destructor also runs when the thread is cancelled, or exits, in a handler.
  struct Serving {
    explicit Serving(Listener& its_listener) : listener(its_listener) { listener.serving_ = true; }
    ~Serving() {
      if (!listener.service_->is_inherited()) {
        listener.caller_->abort();
        listener.service_->inbox().set_paused(false);
      }
      listener.serving_ = false;
    }
    Serving(const Serving&) = delete;
    Serving& operator=(const Serving&) = delete;

    Listener& listener;
  };

  void serve() {
    // Running the lent loop counts as serving too, or a signal handler that stops the server would
    // wait for itself.
    const Serving serving(*this);
    Inbox& inbox = service_->inbox();
    inbox.poll_for_calls();
    // svc_exit() empties svc_pollfd, and registering anything would undo that.
    for (int count = 0; count < calls_per_turn && !destroyed_ && svc_max_pollfd != 0; ++count) {
      Call call = inbox.take();
      if (!call) {
        return;
      }
      if (!CallerXprt::drop_if_destroyed(call)) {
        guarded([&] { dispatch(std::move(call)); },
                [](const Error& error) {
                  handler_log(LogLevel::error, "a dispatch function threw: {}", error.what());
                });
        caller_->abort();
      }
      if (service_->is_inherited()) {
        return;
      }
      inbox.send_reply();
    }
  }

  void dispatch(Call call) {
    if (const uint64_t id = call.peer().id(); id != caller_id_) {
      switch_to(call.peer().state<CallerXprt>());
      caller_id_ = id;
    }
    caller_->begin(std::move(call), bindings_, &service_->inbox());
    svc_getreq_common(caller_fd_.get());
    caller_->end();
  }

  void switch_to(std::shared_ptr<CallerXprt> caller) {
    if (caller_) {
      xprt_unregister(caller_.get());
    }
    caller_ = std::move(caller);
    caller_->xp_fd = caller_fd_.get();
    xprt_register(caller_.get());
  }

  void unregister() {
    xprt_unregister(this);
    xprt_unregister(caller_.get());
  }

  static constexpr Operations operations{
      .xp_recv = receive,
      .xp_stat = [](SVCXPRT*) { return XPRT_IDLE; },
      .xp_getargs = [](SVCXPRT*, xdrproc_t, void*) -> bool_t { return FALSE; },
      .xp_reply = [](SVCXPRT*, rpc_msg*) -> bool_t { return FALSE; },
      .xp_freeargs = [](SVCXPRT*, xdrproc_t, void*) -> bool_t { return FALSE; },
      .xp_destroy = destroy,
  };

  const Bindings bindings_;
  const Fd caller_fd_ = make_eventfd();
  const std::shared_ptr<Service> service_;
  std::shared_ptr<CallerXprt> caller_;
  std::optional<uint64_t> caller_id_;
  bool serving_ = false;
  bool destroyed_ = false;
};

}  // namespace
}  // namespace rdmarpc::tirpc

SVCXPRT* rdmarpc_svc_create(const char* url) { return rdmarpc_svc_create_with(url, nullptr); }

SVCXPRT* rdmarpc_svc_create_with(const char* url, const rdmarpc_options* options) {
  using namespace rdmarpc;
  const tirpc::Uncancellable uncancellable;
  const auto create = [&]() -> SVCXPRT* {
    return new tirpc::Listener(tirpc::url_text(url),
                               options != nullptr ? *options : rdmarpc_options{});
  };
  return guarded(create, [](const Error& error) {
    // libtirpc's own functions print the cause, so programs do not.
    log(LogLevel::error, "{}", error.what());
    tirpc::set_last_error(error.what());
    errno = tirpc::errno_of(error);
    return nullptr;
  });
}

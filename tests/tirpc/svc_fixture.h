// An rpcgen server as its authors would write it: svc_run on our transport and on libtirpc's TCP.
#pragma once

#include <filesystem>
#include <functional>

#include "base/fd.h"
#include "rdmarpc/rpcgen.h"
#include "tests/support/fixture.h"

// clang-format off
#include <bridge.h>
// clang-format on

extern "C" void bridge_1(svc_req*, SVCXPRT*);

namespace rdmarpc::test {

template <class Routine>
xdrproc_t xdrproc(Routine* routine) {
  return reinterpret_cast<xdrproc_t>(reinterpret_cast<void (*)()>(routine));
}

inline constexpr timeval long_wait{patience.count(), 0};

struct DestroyClient {
  void operator()(CLIENT* client) const { clnt_destroy(client); }
};
using ClientHandle = std::unique_ptr<CLIENT, DestroyClient>;

inline ClientHandle patient(CLIENT* client) {
  BOOST_TEST_REQUIRE((client != nullptr), clnt_spcreateerror(rdmarpc_last_error()));
  timeval timeout = long_wait;
  clnt_control(client, CLSET_TIMEOUT, &timeout);
  return ClientHandle(client);
}

inline ClientHandle connect(const std::string& url, const rdmarpc_options& options = {}) {
  return patient(rdmarpc_clnt_create_with(url.c_str(), BRIDGE, BRIDGE_V1, &options));
}

/// libtirpc's own client.
inline ClientHandle connect_stock(uint16_t port) {
  sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  int socket = RPC_ANYSOCK;
  return patient(clnttcp_create(&address, BRIDGE, BRIDGE_V1, &socket, 0, 0));
}

inline clnt_stat run(const ClientHandle& client, int argument = 0, int* result = nullptr) {
  int ignored = 0;
  return run_1(&argument, result != nullptr ? result : &ignored, client.get());
}

inline rpc_err error_of(const ClientHandle& client) {
  rpc_err error{};
  clnt_geterr(client.get(), &error);
  return error;
}

inline clnt_stat batch(const ClientHandle& client, u_int size) {
  std::vector<char> data(size);
  bare argument{size, data.data()};
  return clnt_call(client.get(), TAKE, xdrproc(xdr_bare), &argument, nullptr, nullptr, timeval{});
}

/// Runs one of the C programs that are built beside this one.
inline FILE* start_beside(const char* name, const std::string& url = listen_url()) {
  const auto program = std::filesystem::read_symlink("/proc/self/exe").replace_filename(name);
  return popen(("'" + program.string() + "' " + url).c_str(), "r");
}

/// What RUN does with its argument, and TAKE with its size. Without a result there is no reply.
using Behaviour = std::function<std::optional<int>(int argument, svc_req& request)>;
void set_behaviour(Behaviour behaviour);

class SvcFixture {
 public:
  SvcFixture() = default;
  SvcFixture(const SvcFixture&) = delete;
  SvcFixture& operator=(const SvcFixture&) = delete;

  ~SvcFixture() {
    if (thread.joinable()) {
      set_behaviour([](int, svc_req&) {
        svc_exit();
        return 0;
      });
      int ignored = 0;
      run_1(&ignored, &ignored, stock_.get());
      thread.join();
    }
    for (SVCXPRT* each : {tcp, udp, transport}) {
      if (each != nullptr) {
        svc_destroy(each);
      }
    }
  }

  /// `more` registers other programs.
  void serve(const rdmarpc_options& options = {}, const std::function<void()>& more = [] {}) {
    transport = rdmarpc_svc_create_with(where.c_str(), &options);
    BOOST_TEST_REQUIRE((transport != nullptr), rdmarpc_last_error());
    Url bound = Url::parse(where);
    bound.port = transport->xp_port;
    url = bound.to_string();

    Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const Address loopback = *Address::parse("127.0.0.1");
    BOOST_REQUIRE(bind(socket.get(), loopback.data(), loopback.size()) == 0);
    BOOST_REQUIRE(listen(socket.get(), 16) == 0);
    tcp = svc_vc_create(socket.release(), 0, 0);
    BOOST_REQUIRE(tcp != nullptr);
    tcp_port = Address(static_cast<sockaddr*>(tcp->xp_ltaddr.buf)).port();
    stock_ = connect_stock(tcp_port);

    BOOST_REQUIRE(svc_register(transport, BRIDGE, BRIDGE_V1, bridge_1, 0));
    more();
    thread = std::thread(loop);
  }

  /// libtirpc's own transport.
  std::string stock_url() const { return "tcp://127.0.0.1:" + std::to_string(tcp_port); }

  void (*loop)() = svc_run;
  std::string where = listen_url();
  SVCXPRT* transport = nullptr;
  SVCXPRT* tcp = nullptr;
  SVCXPRT* udp = nullptr;
  std::string url;
  uint16_t tcp_port = 0;
  std::thread thread;

 private:
  ClientHandle stock_;
};

}  // namespace rdmarpc::test

// usage: rpcgen_admin ADMIN_ADDRESS. Serves a dispatch function natively, calls it three times,
// prints its port and waits for a signal.
#include <rdmarpc/admin.h>
#include <rdmarpc/client.h>
#include <rdmarpc/rpcgen.h>
#include <unistd.h>

#include <cstdio>

int main(int argc, char** argv) try {
  using namespace rdmarpc;
  constexpr Procedure<xdr::Void, xdr::Void> missing{0x2fff0001, 4, 9};
  Server server;
  server.add(rpcgen_program("legacy", missing.program, missing.version,
                            [](svc_req*, SVCXPRT* transport) { svcerr_noproc(transport); }));
  const Admin admin(server, {.address = argc > 1 ? argv[1] : "off"});
  const Url url = server.listen("rdma+tcp://127.0.0.1:0");
  const Client client(url.to_string());
  for (int i = 0; i < 3; ++i) {
    if (client.call(missing).status().code != Status::Code::proc_unavail) {
      return 1;
    }
  }
  std::printf("listening on port %u\n", url.port.value_or(0));
  std::fflush(stdout);
  pause();
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}

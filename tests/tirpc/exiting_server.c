/* Prints its port, answers one call and exits at once. */
#include <rdmarpc/tirpc.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static void dispatch(struct svc_req* request, SVCXPRT* transport) {
  (void)request;
  int answer = 42;
  exit(svc_sendreply(transport, (xdrproc_t)xdr_int, &answer) ? 0 : 1);
}

int main(int argc, char** argv) {
  alarm(120);
  SVCXPRT* transport = argc == 2 ? rdmarpc_svc_create(argv[1]) : NULL;
  if (transport == NULL || !svc_register(transport, 0x2fff0001, 1, dispatch, 0)) {
    return 1;
  }
  printf("%u\n", transport->xp_port);
  fflush(stdout);
  svc_run();
  return 1;
}

/* Sends 300 one-way calls, numbered from 0, and exits at once. */
#include <rdmarpc/tirpc.h>
#include <unistd.h>

int main(int argc, char** argv) {
  alarm(120);
  /* It stays reachable, so that it is no leak. */
  static CLIENT* client;
  client = argc == 2 ? rdmarpc_clnt_create(argv[1], 0x2fff0001, 1) : NULL;
  const struct timeval no_wait = {0, 0};
  int number = 0;
  int unused = 0;
  while (client != NULL && number < 300 &&
         clnt_call(client, 3, (xdrproc_t)xdr_int, &number, (xdrproc_t)xdr_int, &unused, no_wait) ==
             RPC_TIMEDOUT) {
    ++number;
  }
  return number == 300 ? 0 : 1;
}

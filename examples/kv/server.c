/* usage: kv-server URL. Built with -DKV_TCP it is a plain libtirpc program, and takes no URL. */
#include <rdmarpc/tirpc.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kv.h"

void kv_1(struct svc_req* request, SVCXPRT* transport);

static void* pairs;

static int compare(const void* a, const void* b) {
  return strcmp(((const kv_pair*)a)->key, ((const kv_pair*)b)->key);
}

bool_t* kv_put_1_svc(kv_pair* pair, struct svc_req* request) {
  (void)request;
  static bool_t stored;
  kv_pair* added = malloc(sizeof *added);
  kv_pair** place = NULL;
  if (added != NULL) {
    *added = *pair;
    place = (kv_pair**)tsearch(added, &pairs, compare);
  }
  stored = place != NULL;
  if (stored) {
    /* The store keeps the arguments. The pair that it held before is freed instead. */
    *pair = *place == added ? (kv_pair){0} : **place;
    if (*place != added) {
      free(*place);
      *place = added;
    }
  } else {
    free(added);
  }
  return &stored;
}

kv_found* kv_get_1_svc(kv_key* key, struct svc_req* request) {
  (void)request;
  static kv_found result;
  kv_pair** place = (kv_pair**)tfind(&(kv_pair){.key = *key}, &pairs, compare);
  result.found = place != NULL;
  if (result.found) {
    result.kv_found_u.value = (*place)->value;
  }
  return &result;
}

int main(int argc, char** argv) {
#ifdef KV_TCP
  SVCXPRT* transport = svctcp_create(RPC_ANYSOCK, 0, 0);
#else
  SVCXPRT* transport = rdmarpc_svc_create(argc > 1 ? argv[1] : "rdma+tcp://127.0.0.1");
#endif
  /* rpcbind hears of the transports that /etc/netconfig names: TCP, but not RDMA. */
  struct netconfig* network = transport != NULL ? getnetconfigent(transport->xp_netid) : NULL;
  if (network != NULL) {
    rpcb_unset(KV, KV_V1, network);
  }
  if (transport == NULL || !svc_reg(transport, KV, KV_V1, kv_1, network)) {
    fputs("kv-server: cannot serve\n", stderr);
    return 1;
  }
  printf("listening on port %u\n", transport->xp_port);
  fflush(stdout);
  svc_run();
  return 1;
}

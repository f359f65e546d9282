/* usage: kv-client URL put KEY <FILE, or kv-client URL get KEY >FILE.
 * Built with -DKV_TCP it is a plain libtirpc program, and takes a host for the URL. */
#include <rdmarpc/tirpc.h>
#include <stdio.h>
#include <string.h>

#include "kv.h"

enum { max_value = 1 << 20 };

static int fail(const char* message) {
  fprintf(stderr, "%s\n", message);
  return 1;
}

static int put(CLIENT* client, char* key) {
  static char data[max_value + 1];
  const size_t size = fread(data, 1, sizeof data, stdin);
  if (size > max_value || ferror(stdin)) {
    return fail("kv-client: the input must be readable, and at most 1 MiB");
  }
  const bool_t* stored = kv_put_1(&(kv_pair){key, {(u_int)size, data}}, client);
  if (stored == NULL) {
    return fail(clnt_sperror(client, "kv-client"));
  }
  return *stored ? 0 : fail("kv-client: the server is out of memory");
}

static int get(CLIENT* client, char* key) {
  kv_found* result = kv_get_1(&key, client);
  if (result == NULL) {
    return fail(clnt_sperror(client, "kv-client"));
  }
  if (!result->found) {
    return fail("kv-client: no such key");
  }
  const kv_value* value = &result->kv_found_u.value;
  if (value->kv_value_len != 0) {
    fwrite(value->kv_value_val, 1, value->kv_value_len, stdout);
  }
  clnt_freeres(client, (xdrproc_t)xdr_kv_found, result);
  return fflush(stdout) == 0 && !ferror(stdout) ? 0 : fail("kv-client: cannot write the value");
}

int main(int argc, char** argv) {
  if (argc != 4 || (strcmp(argv[2], "put") != 0 && strcmp(argv[2], "get") != 0)) {
    fputs("usage: kv-client URL put|get KEY\n", stderr);
    return 2;
  }
#ifdef KV_TCP
  CLIENT* client = clnt_create(argv[1], KV, KV_V1, "tcp");
#else
  CLIENT* client = rdmarpc_clnt_create(argv[1], KV, KV_V1);
#endif
  if (client == NULL) {
    clnt_pcreateerror(argv[1]);
    return 1;
  }
  const int status = strcmp(argv[2], "put") == 0 ? put(client, argv[3]) : get(client, argv[3]);
  clnt_destroy(client);
  return status;
}

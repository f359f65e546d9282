/* libtirpc transports for rpcgen programs. This header is plain C; see rdmarpc_svc_create(3) and
 * rdmarpc_clnt_create(3).
 *
 * A handle has threads of its own, which fork() does not copy: create it in the process that will
 * use it. No function here keeps a pointer to its arguments, or lets an exception out. */
#ifndef RDMARPC_TIRPC_H
#define RDMARPC_TIRPC_H

#include <rpc/rpc.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Names a variable-length opaque within the C structure of a procedure's arguments or results.
 * `member` may be nested, but not behind a pointer. */
#define RDMARPC_BULK(type, member) (offsetof(type, member) + 1)
/* For arguments or results that are one such opaque and nothing else. */
#define RDMARPC_BULK_WHOLE 1

/* What is known about a procedure beyond its XDR routines. Large data needs none of this. */
struct rdmarpc_binding {
  rpcprog_t program;
  rpcvers_t version;
  rpcproc_t procedure;
  /* The opaque that RDMA places directly (RFC 8166 3.4.2), from RDMARPC_BULK. 0: none. */
  size_t bulk_argument;
  size_t bulk_result;
  /* The longest XDR of the results, without the data of bulk_result. 0: unknown. */
  size_t max_results;
  /* It may run twice, so a client with several URLs sends it again after any failure. */
  bool_t idempotent;
};

/* Zero stands for the default in every member. */
struct rdmarpc_options {
  /* The most data in one call or reply, 4 KiB to 64 MiB. The default is 1 MiB. */
  size_t max_payload;
  const struct rdmarpc_binding* bindings;
  size_t binding_count;
  /* Servers: who may connect, such as "192.0.2.0/24,::1". The default is whoever can reach it. */
  const char* allow;
  /* Clients: the local address to connect from, such as "192.0.2.7" or "0.0.0.0:900". */
  const char* source;
};

/* Listens on `url`. Register programs with protocol 0 or a null netconfig, and call svc_run():
 * handlers run on its thread, one at a time. xp_port has the port, which matters after port 0.
 * svc_destroy() frees the transport and closes its connections. Use it on one thread at a time.
 * On failure it logs the cause, sets errno and returns NULL. */
SVCXPRT* rdmarpc_svc_create(const char* url);
SVCXPRT* rdmarpc_svc_create_with(const char* url, const struct rdmarpc_options* options);

/* Connects to `url`, and again whenever a call finds the connection lost. URLs separated by commas
 * are paths to one server, and calls move to another when one fails.
 * Threads that share the handle take turns. clnt_destroy() frees it, but not its cl_auth.
 * On failure it sets rpc_createerr, for clnt_pcreateerror(), and returns NULL. */
CLIENT* rdmarpc_clnt_create(const char* url, rpcprog_t program, rpcvers_t version);
CLIENT* rdmarpc_clnt_create_with(const char* url, rpcprog_t program, rpcvers_t version,
                                 const struct rdmarpc_options* options);

/* The cause and fix of this thread's last failure to create a handle or to make a call, in one
 * line. It is valid until the thread's next failure, and empty before the first. */
const char* rdmarpc_last_error(void);

#ifdef __cplusplus
}
#endif

#endif

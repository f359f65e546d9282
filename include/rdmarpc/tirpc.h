/* libtirpc transports for rpcgen programs. This header is plain C; see rdmarpc_svc_create(3) and
 * rdmarpc_clnt_create(3).
 *
 * A handle has threads of its own, which fork() does not copy: create it in the process that will
 * use it. In a child it fails with a message, and may be destroyed. No function here keeps a
 * pointer to its arguments, or lets an exception out. */
#ifndef RDMARPC_TIRPC_H
#define RDMARPC_TIRPC_H

#include <rpc/rpc.h>
#include <stddef.h>

/* Names a variable-length opaque or a string within the C structure of a procedure's arguments or
 * results. `member` may be nested, but not behind a pointer. One of another type does not compile.
 */
#define RDMARPC_BULK(type, member) \
  (offsetof(type, member) + RDMARPC_KIND_(__typeof__(((type*)0)->member)))
/* For arguments or results that are one such opaque or string and nothing else. */
#define RDMARPC_BULK_WHOLE ((size_t)-1)

/* The names that end in an underscore are not part of the API. */
#define RDMARPC_OPAQUE_ ((size_t)1)
#define RDMARPC_STRING_ ((size_t)1 << 30)
#define RDMARPC_REFUSAL_ "RDMARPC_BULK needs a variable-length opaque or a string"
struct rdmarpc_opaque_ {
  u_int size;
  char* data;
};

/* An array has an opaque's layout, so the two are told apart by what their pointer accepts. */
#ifdef __cplusplus
extern "C++" {
template <class T>
constexpr size_t rdmarpc_kind_(T* /*member*/) {
  static_assert(sizeof(T{1U, static_cast<char*>(nullptr)}) == sizeof(rdmarpc_opaque_),
                RDMARPC_REFUSAL_);
  return RDMARPC_OPAQUE_;
}
constexpr size_t rdmarpc_kind_(char** /*member*/) { return RDMARPC_STRING_; }
constexpr size_t rdmarpc_kind_(const char** /*member*/) { return RDMARPC_STRING_; }
}
/* NOLINTNEXTLINE(bugprone-macro-parentheses): T is a type */
#define RDMARPC_KIND_(T) rdmarpc_kind_(static_cast<T*>(nullptr))
#else
/* clang-format off */
#define RDMARPC_IS_STRING_(T) \
  (__builtin_types_compatible_p(T, char*) || __builtin_types_compatible_p(T, const char*))
#define RDMARPC_CHECK_OPAQUE_(T) (0 * __extension__ sizeof(struct { \
  _Static_assert(sizeof(T) == sizeof(struct rdmarpc_opaque_), RDMARPC_REFUSAL_); \
  _Pragma("GCC diagnostic push") \
  _Pragma("GCC diagnostic error \"-Wincompatible-pointer-types\"") \
  _Pragma("GCC diagnostic error \"-Wint-conversion\"") \
  _Pragma("GCC diagnostic error \"-Wpointer-sign\"") \
  char opaque[sizeof((T){1U, (char*)0})]; \
  _Pragma("GCC diagnostic pop") \
}))
#define RDMARPC_KIND_(T) ((RDMARPC_IS_STRING_(T) ? RDMARPC_STRING_ : RDMARPC_OPAQUE_) + \
  RDMARPC_CHECK_OPAQUE_(__typeof__( \
      __builtin_choose_expr(RDMARPC_IS_STRING_(T), *(struct rdmarpc_opaque_*)0, *(T*)0))))
/* clang-format on */
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* What is known about a procedure beyond its XDR routines. Large data needs none of this. */
struct rdmarpc_binding {
  rpcprog_t program;
  rpcvers_t version;
  rpcproc_t procedure;
  /* The data that RDMA places directly (RFC 8166 3.4.2), from RDMARPC_BULK. 0: none. */
  size_t bulk_argument;
  size_t bulk_result;
  /* The longest XDR of the results, without the data of bulk_result. 0: unknown. */
  size_t max_results;
  /* The procedure may run twice, so a client with several URLs sends it again after any failure. */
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

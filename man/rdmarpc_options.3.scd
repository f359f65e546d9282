rdmarpc_options(3) "rdmarpc" "Library Functions Manual"

# NAME

rdmarpc_options, rdmarpc_binding, RDMARPC_BULK - options of libtirpc transports
on RDMA

# SYNOPSIS

```
#include <rdmarpc/tirpc.h>

struct rdmarpc_options {
        size_t max_payload;
        const struct rdmarpc_binding *bindings;
        size_t binding_count;
        const char *allow;
        const char *source;
};

struct rdmarpc_binding {
        rpcprog_t program;
        rpcvers_t version;
        rpcproc_t procedure;
        size_t bulk_argument;
        size_t bulk_result;
        size_t max_results;
        bool_t idempotent;
};
```

# DESCRIPTION

Zero or NULL stands for the default in every member. All is copied when a handle
is created.

_max_payload_
	The most data in one call or reply, from 4 KiB to 64 MiB. The default is
	1 MiB. Set it alike on both ends.

_allow_
	For servers: the networks that may connect, such as "192.0.2.0/24,::1". The
	default is all.

_source_
	For clients: the numeric address to connect from, with a port if that
	matters, such as "0.0.0.0:900". Without one, a client may take a reserved
	port; see *rdmarpc_clnt_create*(3).

_bindings_, _binding_count_
	What is known about procedures. Large data works without any.

## Bindings

_bulk_argument_, _bulk_result_
	The one variable-length opaque or string that RDMA places directly
	(RFC 8166). *RDMARPC_BULK(*_type_, _member_*)* names a member of the C
	structure of the arguments or results, which must not lie behind a pointer.
	In a union it marks the opaque, or the string, at that place in every arm.
	For a hand-written structure, name the _char \*_ that points to the bytes,
	which must stay as they are until the call returns.
	*RDMARPC_BULK_WHOLE* is for those that are one opaque or string and nothing
	else. Batched calls on RDMA copy their arguments instead.

_max_results_
	The longest XDR of the results, without the data of _bulk_result_. A client
	that knows it offers no more room than that, and longer results may fail.

_idempotent_
	The procedure may run twice, so a client with several URLs sends it again
	even where it may have run.

A server with bindings serves clients without them. A client with a
_bulk_result_ needs a server that marks the same data.

These are refused:

- *RDMARPC_BULK* on a member of another type does not compile. The exception is
  an array of _char_, which has an opaque's C type. Its XDR has a word for each
  element, so it arrives whole but is never placed directly.
- Two bindings for one procedure make creation fail with EINVAL.
- *RDMARPC_BULK_WHOLE* on anything else makes encoding fail.
- A reply with placed data that the client's routine does not read as its marked
  member ends with RPC_CANTDECODERES.

# EXAMPLES

```
static const struct rdmarpc_binding bindings[] = {
        {KV, KV_V1, KV_PUT,
         .bulk_argument = RDMARPC_BULK(kv_pair, value)},
};
struct rdmarpc_options options = {
        .bindings = bindings, .binding_count = 1};
CLIENT *client = rdmarpc_clnt_create_with(url, KV, KV_V1, &options);
```

# SEE ALSO

*rdmarpc_clnt_create*(3), *rdmarpc_svc_create*(3)

rdmarpc_clnt_create(3) "rdmarpc" "Library Functions Manual"

# NAME

rdmarpc_clnt_create, rdmarpc_clnt_create_with, rdmarpc_last_error - call rpcgen
programs over RDMA

# SYNOPSIS

```
#include <rdmarpc/tirpc.h>

CLIENT *rdmarpc_clnt_create(const char *url,
        rpcprog_t program, rpcvers_t version);
CLIENT *rdmarpc_clnt_create_with(const char *url,
        rpcprog_t program, rpcvers_t version,
        const struct rdmarpc_options *options);
const char *rdmarpc_last_error(void);
```

Compile and link with *pkg-config --cflags --libs rdmarpc*.

# DESCRIPTION

The first two connect to _url_ and return a libtirpc client handle for rpcgen's
stubs. URLs are as in *rdmarpc_svc_create*(3); rpcbind is not asked. For
_options_ see *rdmarpc_options*(3).

_cl_auth_ may be AUTH_NONE, as it is at first, or AUTH_SYS. Threads that share a
handle take turns. A call is not a cancellation point, and runs each of its XDR
routines once.

On *tcp://* and *rdma+tcp://* it connects from a port below 1024 if the process
may and one is free, as libtirpc's own clients do.

In the child of a *fork*(2) a call fails, and prints why. The child may destroy
the handle and create others, and the parent's goes on working.

A call's timeout covers all of it. If it runs out while the server can reach the
call's memory, the connection is closed before the call returns. The next call
connects again, as it does after any loss. No call is sent twice.

Several URLs separated by commas are paths to one server. When one fails, its
calls move to another. An rdmarpc server keeps their replies, so that each runs
at most once. If it cannot tell whether a call ran, the call ends with
RPC_CANTRECV, unless it is procedure 0 or its binding says that it is idempotent.
Such a handle chooses its own xids, and reports the first URL's address.

A call with a timeout of zero is batched: it is sent without waiting, and any
reply is discarded. It returns RPC_SUCCESS if it has no routine for results, and
otherwise RPC_TIMEDOUT. Such calls run in order. If one may not have run, the
next call fails, or *clnt_destroy* prints a warning.

On TCP the server need not answer them. With one *tcp://* URL, a batched call is
with the kernel when it returns, and *clnt_destroy* and *exit*(3) wait until the
server has read it. On RDMA or with several URLs it goes on in the background, and the next
ordinary call, *clnt_destroy* and *exit*(3) wait for it. A server on RDMA must
answer every call, as rdmarpc's do. *clnt_destroy* waits as long as CLSET_TIMEOUT
says, or else 25 seconds, as *exit* does.

*clnt_control* takes CLSET_TIMEOUT, CLGET_TIMEOUT, CLGET_SERVER_ADDR,
CLGET_SVC_ADDR, and the requests to get and set XID, VERS and PROG.
CLSET_FD_CLOSE and CLSET_FD_NCLOSE have no effect. Others fail, CLGET_FD among
them.

*rdmarpc_last_error* returns the cause and fix of the calling thread's last
failure to create a handle or to make a call. The text is valid until that
thread's next failure.

# RETURN VALUE

The handle, or NULL with _rpc_createerr_ set for *clnt_pcreateerror*(3):
RPC_UNKNOWNPROTO for a bad URL, RPC_UNKNOWNHOST, or RPC_SYSTEMERROR with an
_errno_.

# ERRORS

Beside the server's own errors, a call may end with:

*RPC_CANTSEND*
	It was not sent: the arguments are over the payload limit (EMSGSIZE), the
	server cannot be reached, a batched call before it may not have run, or the
	handle was made before *fork*(2) (EBADF).

*RPC_CANTRECV*
	It may have run: the connection was lost (ECONNRESET), or the call or its
	reply was too large for the server or for the binding (EMSGSIZE).

*RPC_CANTENCODEARGS*, *RPC_CANTDECODERES*
	The XDR routine failed, or its data does not agree with the binding.

*RPC_AUTHERROR*
	With AUTH_REJECTEDCRED, if _cl_auth_ is of another flavour.

# SEE ALSO

*rpcgen*(1), *rdmarpc_options*(3), *rdmarpc_svc_create*(3)

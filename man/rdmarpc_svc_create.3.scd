rdmarpc_svc_create(3) "rdmarpc" "Library Functions Manual"

# NAME

rdmarpc_svc_create, rdmarpc_svc_create_with - serve rpcgen programs over RDMA

# SYNOPSIS

```
#include <rdmarpc/tirpc.h>

SVCXPRT *rdmarpc_svc_create(const char *url);
SVCXPRT *rdmarpc_svc_create_with(const char *url,
        const struct rdmarpc_options *options);
```

Compile and link with *pkg-config --cflags --libs rdmarpc*.

# DESCRIPTION

These functions listen on _url_ and return a libtirpc transport, which
*svc_run*(3) serves beside the program's others. _url_ is
*rdma://*_HOST_[:_PORT_] for an RDMA device, *rdma+tcp://*_HOST_[:_PORT_] for
iWARP in software, or *tcp://*_HOST_[:_PORT_]. The default ports are 20049,
20049 and 2049. Port 0 takes any free one, and _xp_port_ tells which. Whoever
can reach the address may connect, unless _options_ has an allow list; see
*rdmarpc_options*(3).

Register programs with *svc_register*(3) and protocol 0, or with *svc_reg*(3)
and a null netconfig, so that rpcbind does not offer the port to TCP clients.

Handlers run one at a time, on the thread that calls *svc_run*(3) or one of the
*svc_getreq* functions. The transport that a handler gets stands for its
caller's connection. *svc_getargs*, *svc_freeargs*, *svc_sendreply*, the
*svcerr* functions, *svc_getrpccaller* and AUTH_SYS credentials work as on TCP.
So does *svc_destroy*: the replies that have been made are sent, no further call
on that connection runs, and it is closed.

*svc_destroy* on the transport that was returned stops listening, sends the
replies that have been made, closes every connection and frees it. A handler may
call it. *exit*(3) also sends those replies, waiting up to a second.

# RETURN VALUE

The transport, or NULL with _errno_ set. The cause is then printed on standard
error, and *rdmarpc_last_error*(3) returns it.

# ERRORS

*EINVAL*
	The URL or an option is wrong.

*EADDRINUSE*, *EADDRNOTAVAIL*, *EACCES*
	The address cannot be bound.

*ENODEV*
	No RDMA device has the address.

# NOTES

On *tcp://*, a call that is unanswered when its handler returns gets no reply.
Batched calls run in order, even if their client has closed its connection. On
RDMA, and for a client with several URLs, such a call gets SYSTEM_ERR, since only
a reply frees its credit. *rdmarpc_clnt_create*(3)'s batched calls discard that.

On *rdma://* any user can claim a port below 1024, so *svc_getrpccaller* shows
such a port with 64512 added.

Credentials other than AUTH_NONE and AUTH_SYS get AUTH_REJECTEDCRED.

_xp_fd_ is not a socket. It is readable while calls wait, and also when there is
network I/O for the *svc_run* thread to do. Watch it level-triggered.

The transport has threads of its own, which block all signals. They do not
survive *fork*(2), so create it after daemonising. In a child, *svc_sendreply*
fails, and the transport unregisters itself when it is next polled. Both print
why. *svc_run* then returns, unless it has other transports. The child may destroy
the transport and create others, and the parent's goes on working.

# EXAMPLES

```
SVCXPRT *transport = rdmarpc_svc_create("rdma://192.0.2.1");
if (transport == NULL || !svc_register(transport, KV, KV_V1, kv_1, 0))
        exit(1);
svc_run();
```

# SEE ALSO

*rpcgen*(1), *rdmarpc_clnt_create*(3), *rdmarpc_options*(3)

rdmarpc(7) "rdmarpc" "Miscellaneous Information Manual"

# NAME

rdmarpc - ONC RPC and NFS over RDMA from an ordinary process

# DESCRIPTION

rdmarpc is a userspace implementation of RPC-over-RDMA version 1 (RFC 8166), with
a server and a client built on it.

*rdmarpcd*(8)
	Serves NFS versions 3, 4.1 and 4.2, and forwards other programs as a gateway.
	Its settings are options, or keys of *rdmarpcd.toml*(5).

*rdmarpcctl*(8)
	Shows and changes what a running server does.

*rdmarpc*(1)
	A client that tests, measures and copies files without a mount.

*rdmarpc_svc_create*(3), *rdmarpc_clnt_create*(3)
	Give RDMA to programs made with *rpcgen*(1). The C++ interface is in the
	headers under rdmarpc/.

# TRANSPORTS

A URL chooses the transport. Every listener serves every program.

*rdma://*_HOST_[:20049]
	On an InfiniBand, RoCE or iWARP device. _HOST_ is an address of the device's
	network interface. Without a device it is an error, and never falls back.

	A listener is refused on loopback, which the kernel would open to the whole
	fabric. It is refused on siw, and on a wildcard while a siw device exists,
	since any peer could then crash the kernel. Serve rdma+tcp:// to siw clients.
	*RDMARPC_ALLOW_SIW*=1 in the environment allows siw, for test machines.

*rdma+tcp://*_HOST_[:20049]
	The same protocol on iWARP in software, which needs no device and no
	privilege. Linux mounts it through siw or an iWARP device.

*tcp://*_HOST_[:2049]
	RPC over TCP. Linux sends MOUNT this way even for an RDMA mount.

# TERMS

These appear in options, statistics and logs.

inline threshold
	The largest message that travels in one RDMA Send. The two ends agree on one
	for each direction when they connect (RFC 8797).

chunk
	A client's memory, named in a call, for what does not go inline. The server
	pulls a *Read chunk*, such as the data of an NFS WRITE. It pushes bulk results
	into a *Write chunk*, and a whole long reply into a *Reply chunk*.

credits
	How many calls the server lets a client have in flight on a connection.

shard
	A thread that carries connections. A connection stays on one.

worker
	A thread for handlers that wait, as on a disk.

pool
	The memory for calls and replies that are too large to go inline. When it is
	used up, calls wait. A device needs it locked, so it counts against
	RLIMIT_MEMLOCK in a process without CAP_IPC_LOCK.

reply cache
	Keeps the replies to calls that must not run twice, for clients that
	retransmit them.

session
	Binds a client's connections together, so that it can fail over between
	paths. It is rdmarpc's own protocol, and unrelated to NFS 4.1's sessions.

upstream
	An RPC server on TCP that the gateway forwards calls to. It sees every client
	as the gateway.

# SECURITY

A server admits only the networks on its allow list, which by default is
loopback. Beyond that, callers' ids are taken on trust, and nothing is encrypted.

Whoever can reach the admin service has full control. Its unix socket is open to
its owner and root alone, and a TCP address requires mutual TLS.

# EXIT STATUS

Every command exits with 0 for success, 1 for a failure, and 2 for wrong usage.
An error is one line on standard error, with the cause and the fix.

# EXAMPLES

Serve a directory, list it, and ask the server what it has done, all without an
RDMA device:

```
mkdir -p ~/data
rdmarpcd --export ~/data --allow 127.0.0.1 &
# once it has printed "ready":
rdmarpc ls rdma+tcp://127.0.0.1$HOME/data
rdmarpcctl stats
```

# SEE ALSO

*rdmarpcd*(8), *rdmarpcd.toml*(5), *rdmarpcctl*(8), *rdmarpc*(1), *nfs*(5), *rdma*(8),
*rdma_cm*(7)

rdmarpcctl(8) "rdmarpc" "System Manager's Manual"

# NAME

rdmarpcctl - see and change what a running rdmarpc server does

# SYNOPSIS

*rdmarpcctl* [_OPTION_]... _COMMAND_ [_ARGUMENT_]...

# DESCRIPTION

*rdmarpcctl* talks to *rdmarpcd*(8), or to any server that has the library's Admin
class. Only *rdmarpcd* has *exports*, *clients*, *locks* and *config*.

Changes last until the next reload or restart, apart from *allow* *remove*, and
are never written to *rdmarpcd.toml*(5).
The server logs each change at the level info. It logs a change of the log level
if either the old or the new level shows info. Once it is stopping, it refuses
changes.

Control characters, backslashes and bytes that are not UTF-8 are shown as
\\x_NN_, also in JSON. Arguments are taken literally, so give such a name as
$'...' in *bash*(1).

# OPTIONS

These may come before or after the command.

*--admin* _ADDRESS_
	The server: *unix:*_PATH_ or _HOST_:_PORT_. The default is this user's
	server; see FILES.

*--admin-cert* _FILE_, *--admin-key* _FILE_, *--admin-ca* _FILE_
	PEM files, which _HOST_:_PORT_ requires: this client's certificate, its key,
	and the authority that signed the server's certificate. That certificate
	must name _HOST_.

*--timeout* _TIME_
	How long to wait for the server. The default is 10s. A change that timed out
	may still take effect.

*--json*
	Print one line of JSON, or for *events* and *top* one for each event or
	sample. The fields are those of admin.proto, and counts are numbers.

*--help*, *--version*
	Print that and exit. Each command has its own help.

# COMMANDS

A command with subcommands runs the first of them if none is given.

*status*
	The process, its listeners and upstreams, its connections by transport, its
	totals and its pool. Connections on *rdma* use an RDMA device. If a shard does not answer
	within three seconds, the state is *stalled* and the exit status is 1, as it is
	in the state *stopping*. While some storage is stuck, the state is *degraded*
	and says which; the exit status is then 0.

*listeners* [*list*]
	Each listener, and whether it is listening or waiting for its address.

*listeners* *add* _URL_ [*--wait-for-address*]
	Listen there too, and print the real address and port. With the option, keep
	trying if the address or its device is not there yet.

*listeners* *remove* _URL_
	Stop listening there. The connections that came through it stay.

*exports* [*list*]
	Each NFS export with its options.

*exports* *add* _DIR_ [*--options* _OPTIONS_]
	Export a directory, with options as in *rdmarpcd*(8). Over TCP, _DIR_ must
	be absolute.

*exports* *change* _DIR_ _OPTIONS_
	Replace all of an export's options and hosts. What is not given takes the
	daemon's defaults, such as *rw* and the hosts of *--allow*, also for an export
	of an exports file. Its clients keep their mounts, and the new rules
	hold from their next call. *backend*, *fsid*, *mountpoint* and *force_index*
	stay as they are, and so does *size* unless it is given.

*exports* *remove* _DIR_
	Calls in flight finish, and later ones find their file handles stale.

*routes*
	Each upstream of the gateway: what goes there, with \* for all that is left;
	its connections, calls, callbacks and latency since the start; and why a
	connection last ended. It is *down* from a failure until the next success, and
	otherwise *up*, or *idle* without a connection. Upstreams are not probed.

*allow* [*list*]
	The networks that may connect, those of exports included.

*allow* *add* _CIDR_
	Admit a network or one address, and print the list. They may use each
	export that names no hosts of its own.

*allow* *remove* _CIDR_
	Revoke an entry, also in every export, close the connections that no other
	entry admits, and print the list. Once it is empty, nobody is served. Mounts
	of revoked hosts get errors, and do not hang. An entry that only an export's
	options name is removed there instead. To refuse part of an entry, use
	*config* *set* *deny*.

	The entry stays revoked across reloads, and *config* lists it under *revoked*,
	until *allow* *add* or *config* *set* *allow* names it or the server restarts.

*connections* [*list*]
	One line for each connection.

*connections* *show* _ID_
	Its peer, device and port, state, shard, age and idle time; its inline
	thresholds, credits and remote invalidation; its queues and what is parked
	behind them; its calls, and its bytes inline and by kind of chunk. A client's
	bulk data arrives in Read chunks, and the server's leaves in Write chunks.

*connections* *close* _ID_
	Close it at once. Its client may connect again, and retransmit the calls
	that were in flight.

*sessions*
	Clients that have bound their connections together to fail over between
	paths, with a line for each connection. The host's name and the path are as
	the client gives them. A session without a connection waits for its client to
	come back.

*clients* [*list*]
	The clients of NFS version 4, or why that version is not served. The name is as
	the client gives it. A client whose lease has expired keeps its state until
	something conflicts with it. A lock owner counts once for each file.

*clients* *show* _ID_ [*--limit* _N_]
	Its sessions and its backchannel, and the first 1000, or _N_, of its opens, lock
	owners and delegations, each with its file. *locks* has the byte ranges.

*clients* *expire* _ID_
	End its sessions, opens, locks and delegations, and its right to reclaim them.
	If it is alive, it comes back under a new _ID_, and on Linux the programs that
	had locks get I/O errors.

*locks* [*list*] [*--client* _ADDRESS_] [*--limit* _N_]
	The first 1000, or _N_, locks of NFS clients, requests that wait for one, and
	share reservations. The name and the owner's number are as the client gives
	them. Below them it says if a grace period is running and for which clients,
	or why locks cannot be offered on NFS version 3.

*locks* *release* _ADDRESS_
	End all that a dead client holds or waits for, and its right to reclaim. The
	client is not told: if it is alive and has version 3, its programs go on as if
	they had their locks.

*calls* [*--limit* _N_]
	The oldest 20, or _N_, calls in flight, with their user, export and file.
	Each waits for pool memory, its arguments, a free worker, the handler, a lock
	or another call, the call that it repeats, or its reply to be sent.

*programs*
	The RPC programs that are served. The JSON has their procedures too.

*devices*
	The RDMA devices of the server's machine, and for each port the driver's
	counters of errors, retries, drops and congestion. They count for the whole
	machine. The JSON has the port's other counters too.

*stats* [*show*]
	Since the start or the last reset: calls, errors and latency for each
	procedure, each operation of NFS version 4 and each export, and the COUNTERS.
	Also the memory of the pool and the reply cache. A procedure's errors are RPC
	errors. An export's are NFS errors, by status, but not NOTSUPP or a LOOKUP of a
	name that is not there. An operation's errors leave out the answers that healthy
	clients get, such as NOENT and DENIED.

	Latency runs from a call's arrival until its reply is handed to the transport,
	and for an export from when the call had arrived whole. An operation has its own
	part of the COMPOUND's time. Above a microsecond, percentiles are right to
	within 25%.

*stats* *reset*
	Show them, and start again from 0. Prometheus metrics are not reset.

*config* [*show*]
	Each setting in effect, where it came from, and whether it is live: able to
	change without a restart. The origin is default, command line, _FILE_:_LINE_ or
	rdmarpcctl. A dash is a value that is empty or left to the system.

*config* *set* _KEY_ _VALUE_...
	Change a live setting. The values replace all of a list, and a switch is true
	or false. Exports are changed with *exports*.

*config* *reload*
	Read the file again, as on SIGHUP, and print what changed and what needs a
	restart. It undoes every change made here but a revocation. A bad file changes
	nothing.

*log-level* [*debug*|*info*|*warning*|*error*|*off*]
	Show or set the least level that is logged.

*drain*
	Remove every listener, and close each connection once its calls are
	answered. It waits for the last one, and fails if that takes longer than the
	timeout; the server goes on draining. The server keeps running, and serves
	again after *listeners add* or a reload.

*events* [*--follow*]
	The latest 1024 connects, closes, refusals and changes of listeners: time in
	UTC, kind, connection, peer and reason. With the option, go on until
	interrupted. The server never waits for a slow reader, which is told how many
	events it missed.

*top* [*--by* *client*|*export*|*user*|*file*] [*--interval* _TIME_] [*--count* _N_]
	Rates, latency, and the busiest procedures and clients of each interval, 1s
	by default, until interrupted or _N_ times. A client is an address. A
	connection that has closed by the end of an interval counts only in the
	totals and the procedures. With *--by*, NFS exports, users or files take the
	place of the clients. A user is the uid that calls act as, or that
	they claim if the export turns them away. A call that
	names an entry counts for its directory. Past 4096 users or files in an
	interval, the less busy are undercounted.

At most 32 of *events --follow* and *top* can watch one server at a time.

# COUNTERS

*calls*, *replies*
	Calls that arrived, and replies to them.

*rpc_errors*, *rdma_errors*
	Replies that were an RPC error, and RDMA_ERROR messages.

*probes*
	NULL calls with which a healthy client found that a version or a program is
	not served, as Linux does when it mounts. They are not errors.

*dropped_messages*
	Messages that could not be answered or matched to a call.

*calls_sent*, *replies_received*
	The server's calls to its clients, and their replies.

*reply_cache_hits*
	Retransmissions that were not run again.

*inline_bytes*
	RPC bytes that travelled in Sends or over TCP, both ways.

*read_chunks*, *read_chunk_bytes*, *long_calls*
	Chunks pulled from clients, and calls that were too long to come inline.

*write_chunks*, *write_chunk_bytes*, *reply_chunks*, *reply_chunk_bytes*
	Bulk data, and replies too long to go inline, written to clients.

*remote_invalidations*
	Replies that invalidated a client's memory key for it.

*doorbells*, *completions*, *polls*
	Batches of work requests posted, completions, and polls that found any.

*send_queue_waits*, *pool_waits*
	Times that work waited for a slot in a send queue, or for pool memory. If
	they keep rising, raise the server's send queue depth or pool budget.

*connections_opened*, *connections_closed*, *connection_faults*, *timeouts*
	Connections that were established, that ended, that ended in a failure, and
	that did so by the handshake or stall timeout.

*rejected_not_allowed*, *rejected_too_many*, *rejected_backlog*
	Requests to connect that were not on the allow list, were over a limit on
	connections, or overflowed or waited too long in the accept backlog.

*rejected_handshake*, *rejected_no_resources*
	Those with a bad handshake, and those that could not be set up.

# ENVIRONMENT

*RDMARPC_ADMIN*, *RDMARPC_ADMIN_CERT*, *RDMARPC_ADMIN_KEY*, *RDMARPC_ADMIN_CA*
	Defaults for the options of those names.

# METRICS

A server with *--metrics* serves these to Prometheus. Each name starts with
rdmarpc\_. No label comes from a peer: all calls to what is not served count under
"other".

*procedure_calls_total*, *procedure_errors_total*
	Labelled with program, version and procedure.

*procedure_latency_seconds*
	A histogram with the same labels, whose buckets double from 1 us to 34 s. It
	appears once the procedure has been called.

*nfs4_operation_calls_total*, *nfs4_operation_errors_total*, *nfs4_operation_latency_seconds*
	The operations within the COMPOUNDs of NFS version 4, unless that is forwarded.
	Labelled with operation. Each appears once it has been called.

*listeners*, *connections*, *calls_in_flight*
	Labelled with transport.

*upstream_down*, *upstream_connections*, *upstream_pending_calls*, *upstream_latency_seconds*
	Labelled with upstream.

*upstream_calls_total*, *upstream_callbacks_total*, *upstream_callback_replies_total*, *upstream_failures_total*
	Labelled with upstream.

*rejected_connections_total*
	The COUNTERS of rejections, labelled with reason.

_NAME_\_total
	Every other one of the COUNTERS.

*pool_bytes*, *pool_low_watermark_bytes*, *pool_high_watermark_bytes*, *pool_budget_bytes*, *reply_cache_bytes*, *stream_buffer_bytes*
	Memory in use, and its limits.

*export_calls_total*, *export_read_bytes_total*, *export_written_bytes_total*, *export_latency_seconds*
	NFS calls and their data. Labelled with export.

*export_errors_total*
	Those that failed. Labelled with export and status, such as NOSPC.

*stuck_domains*
	The file systems and upstreams that are stuck.

*stuck_seconds*
	How long each of them has left a call unanswered. Labelled with storage.

*stalled*
	1 if a shard did not answer in three seconds. The metrics of procedures and
	transports may then be missing.

*build_info*
	Labelled with version.

# FILES

/run/rdmarpc/admin.sock
	The socket of root's server.

$XDG_RUNTIME_DIR/rdmarpc/admin.sock, /run/user/_UID_/rdmarpc/admin.sock
	Those of another user's, in the order tried.

/tmp/rdmarpc-_UID_/admin.sock
	Tried last, for every user. A folder that others can write to is never used.

_PREFIX_/share/rdmarpc/admin.proto
	The gRPC service, for clients in other languages.

A socket has the mode 0600, and a server replaces one that a dead server left. If
a live server has the default name, the next takes admin-2.sock, and so on, with a
warning. If anything but a socket has that name, the server warns and runs without
the service. With *--admin unix:*_PATH_, both cases are errors.

The first folder that has a
running server is used. If it has several, they are listed, and *--admin* must
name one.

# EXIT STATUS

0 for success, 1 for a failure, and 2 for wrong usage.

# EXAMPLES

Find out whether clients really use RDMA:

```
rdmarpcctl connections
```

Export a directory read-only to one network:

```
rdmarpcctl exports add /srv/data --options ro,allow=192.0.2.0/24
```

Close the connections that have been idle for a minute:

```
rdmarpcctl --json connections |
    jq '.connections[] | select(.idle_seconds > 60) | .id' |
    xargs -rn 1 rdmarpcctl connections close
```

# SEE ALSO

*rdmarpcd*(8), *rdmarpcd.toml*(5), *rdmarpc*(1), *rdmarpc*(7)

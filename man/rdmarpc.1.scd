rdmarpc(1) "rdmarpc" "General Commands Manual"

# NAME

rdmarpc - call, measure and copy files over RDMA and TCP

# SYNOPSIS

*rdmarpc ping* [_OPTION_]... _URL_...++
*rdmarpc bench* [_OPTION_]... _URL_++
*rdmarpc ls* [_OPTION_]... _URL_[/_PATH_]++
*rdmarpc get* [_OPTION_]... _URL_/_PATH_ _FILE_++
*rdmarpc put* [_OPTION_]... _FILE_ _URL_/_PATH_

# DESCRIPTION

*rdmarpc* is a client for *rdmarpcd*(8) and other ONC RPC servers. It needs no
mount and no privilege.

A _URL_ is *rdma://*_HOST_[:_PORT_] for an RDMA device,
*rdma+tcp://*_HOST_[:_PORT_] for iWARP in software, or *tcp://*_HOST_[:_PORT_].
The default ports are 20049, 20049 and 2049. An IPv6 address goes in brackets.
_PATH_ is an absolute path on the server, at or below an export. It is taken
literally, without percent escapes.

_SIZE_, _TIME_ and _LIST_ are written like 64MiB, 30s and 0-3,8; see
*rdmarpcd*(8).

# COMMANDS

## ping

Calls each server and prints the round-trip times. Any RPC server will do: a
reply that it has no echo program counts.

*--count* _N_
	Calls to each server. The default is 3.

## bench

Keeps calls to the echo program of *rdmarpcd*(8) in flight, and prints their
rate and latency. No disk is involved. It stops at the first error.

*--op* null|read|write
	Each call moves nothing (the default), data from the server, or data to it.

*--size* _SIZE_
	Data in each read or write, up to the server's *--max-payload*. The default
	is 1MiB.

*--depth* _N_
	Calls in flight on each connection. The default is 1.

*--connections* _N_
	Connections, each with a thread of its own. The default is 1.

*--seconds* _S_
	How long to run: a number of seconds or a _TIME_. The default is 5.

*--verify*
	Give each call a pattern of its own, and check every byte where it arrives.
	Making and checking patterns lowers the rate.

*--json*
	Print one JSON object with *op*, *size*, *depth*, *connections*, *verify*,
	*seconds*, *calls*, *errors*, *calls_per_second*, *bytes_per_second*, and
	*latency_us* with *p50*, *p99* and *max*. Only calls that succeeded count
	towards rates and latency. Percentiles are right to within 1%.

## ls

Lists a directory or one file on an NFSv3 server. Without a _PATH_ it lists the
server's exports. Control characters and backslashes in names are shown as
\\x_NN_.

*--long*
	Also show the mode, links, uid, gid, size, time of modification and a
	symbolic link's target.

*--mount-port* _PORT_
	The TCP port of the server's MOUNT program. By default MOUNT is tried on the
	NFS connection, and then rpcbind is asked.

## get, put

Copy one file from or to an NFSv3 server, with your user and group ids. If the
target is a directory, the copy goes into it. The copy takes its name only once
it is whole, so a failed or interrupted one leaves an existing file as it was.
*get* can also write to a pipe or a device, such as /dev/stdout. Symbolic links
on the server are not followed.

A copy that takes over half a second shows a progress bar, if standard error is
a terminal.

*--depth* _N_
	Calls in flight. The default is 8.

*--mount-port* _PORT_
	As for *ls*.

# OPTIONS

These follow any command.

*--timeout* _TIME_
	How long one call may take. The default is 1min, and 10s for *ping*.

*--source* _ADDRESS_
	The local address to connect from, which also selects the RDMA device.

*--log-level* debug|info|warning|error|off
	Log the transport's events to standard error. The default is off.

*--crc* off|on
	Whether rdma+tcp asks for CRC32c. By default it does, except on loopback.

*--mpa-revision* _N_
	The MPA revision of rdma+tcp, 1 or 2. The default is 2.

*-h*, *--help*
	Print the command's options, and exit.

These are as in *rdmarpcd*(8), for this end of the connection:
*--max-payload*, *--credits*, *--inline-send*, *--inline-receive*,
*--send-queue-depth*, *--max-chunks*, *--max-segments*,
*--no-remote-invalidation*, *--handshake-timeout*, *--stall-timeout*, *--spin*,
*--type-of-service*, *--ack-timeout* and *--completion-vectors*.

*rdmarpc --version* prints the version.

# EXIT STATUS

*0*
	Success.

*1*
	Failure. For *ping*, a server did not answer. For *bench*, a call failed or
	its data was wrong.

*2*
	The command line is wrong.

# EXAMPLES

See whether RDMA and TCP both reach a server:

```
rdmarpc ping rdma://192.0.2.1 tcp://192.0.2.1
```

Measure throughput:

```
rdmarpc bench rdma://192.0.2.1 --op read --size 1MiB --depth 4
```

Copy a file in and out:

```
rdmarpc put results.tar rdma+tcp://127.0.0.1/srv/data/
rdmarpc ls --long rdma+tcp://127.0.0.1/srv/data
rdmarpc get rdma+tcp://127.0.0.1/srv/data/results.tar /tmp
```

# SEE ALSO

*rdmarpcd*(8), *rpcinfo*(8), *rping*(1)

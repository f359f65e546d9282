rdmarpc(1) "rdmarpc" "General Commands Manual"

# NAME

rdmarpc - call, measure and copy files over RDMA and TCP

# SYNOPSIS

*rdmarpc ping* [_OPTION_]... _URL_...++
*rdmarpc bench* [_OPTION_]... _URL_...++
*rdmarpc ls* [_OPTION_]... _URL_[/_PATH_]++
*rdmarpc get* [_OPTION_]... _URL_/_PATH_... _FILE_++
*rdmarpc put* [_OPTION_]... _FILE_... _URL_/_PATH_++
*rdmarpc mkdir* [_OPTION_]... _URL_/_PATH_...++
*rdmarpc rm* [_OPTION_]... _URL_/_PATH_...++
*rdmarpc doctor* [_OPTION_]... [_URL_[/_PATH_]]

# DESCRIPTION

*rdmarpc* is a client for *rdmarpcd*(8) and other ONC RPC servers. It needs no
mount. For NFS it connects from a port below 1024 if it may, which takes root or
CAP_NET_BIND_SERVICE. A *secure* export requires that, unless it is on this
machine and is not reached over rdma://.

A _URL_ is *rdma://*_HOST_[:_PORT_] for an RDMA device,
*rdma+tcp://*_HOST_[:_PORT_] for iWARP in software, or *tcp://*_HOST_[:_PORT_].
The default ports are 20049, 20049 and 2049. An IPv6 address goes in brackets.
_PATH_ is an absolute path on the server, at or below an export. It is taken
literally, without percent escapes. Except for *doctor*, _HOST_[:_PORT_]*:*/_PATH_
is short for a tcp:// _URL_ with that _PATH_.

_SIZE_, _TIME_ and _LIST_ are written like 64MiB, 30s and 0-3,8; see
*rdmarpcd*(8).

## Several paths

Every command but *doctor* takes several paths to one server in place of a
_URL_. Commas separate them, each may be followed by its own options, and
_PATH_ comes once, at the end. *ping* and *bench* also take paths as separate
arguments.

```
rdma://192.0.2.1,rdma://198.51.100.1,source=198.51.100.7,tcp://192.0.2.1/srv/file
```

*source=*_ADDRESS_
	The local address to connect from, in place of *--source*.

*priority=*_N_
	Calls use the paths with the lowest number among those that are up. The
	default is 1 for tcp:// and otherwise 0, which makes TCP a standby for RDMA.

When a path fails, its calls are sent again on another, and it is reconnected in
the background. One path must be up at the start. If all fail later, calls wait
for up to *--timeout*. The commands for files warn on standard error of each
path that is down.

# COMMANDS

## ping

Calls the server on each path in turn, standbys included, and prints the
round-trip times or why the path is down. With several paths, a last line says
which of them the other commands would use. Any RPC server will do: a reply that
it has no echo program counts.

*--count* _N_
	Calls on each path. The default is 3.

## bench

Keeps calls to the echo program of *rdmarpcd*(8) in flight, and prints their
rate and latency. No disk is involved. It stops at the first error, and on
SIGINT it ends early with its results. With several paths it also prints each
one's state and counts.

Each connection has *--depth* streams, which make one call after another. The
first read or write of each stream, and every 128th after it, carries a pattern
of its own, and every byte of it is checked where it arrives. Of the other calls
only the length is checked. For writes, each stream holds a buffer of *--size*.

*--op* null|read|write
	Each call moves nothing (the default), data from the server, or data to it.

*--size* _SIZE_
	Data in each read or write, up to the server's *--max-payload*. The default
	is 1MiB.

*--depth* _N_
	Calls in flight on each connection, 1 to 4096. The default is 1.

*--connections* _N_
	Connections, 1 to 16384, each with a thread of its own. With several paths,
	each is a session that connects on all of them. The default is 1.

*--seconds* _S_
	How long to run: a number of seconds or a _TIME_. The default is 5.

*--verify*
	Check every byte of every call, in place of one call in 128. Making and
	checking patterns lowers the rate.

*--json*
	Print one JSON object with *op*, *size*, *depth*, *connections*, *verify*,
	*seconds*, *calls*, *errors*, *calls_per_second*, *bytes_per_second*, and
	*latency_us* with *p50*, *p99* and *max*. Only calls that succeeded count
	towards rates and latency. Percentiles are right to within 1%.

	With several paths there is also *paths*, an array in the order given. Each
	entry has *url*, *source*, *priority*, *up* (at the end), *calls* (sent on
	it), *resends* (those of them that had been on a failed connection),
	*failures* (connections lost) and *last_error*.

## ls

Lists a directory or one file on an NFSv3 server. Without a _PATH_ it lists the
server's exports. Control characters and backslashes in names are shown as
\\x_NN_.

*-l*, *--long*
	Also show the mode, links, uid, gid, size, time of modification and a
	symbolic link's target.

*--mount-port* _PORT_
	The TCP port of the server's MOUNT program. By default MOUNT is tried on the
	NFS connection, and then rpcbind is asked. On rdma://, if the server refuses
	or disregards the caller, MOUNT is tried again over TCP, at the port that
	rpcbind gives or else at 2049.

## get, put

Copy files from or to an NFSv3 server, with your user and group ids. If the
target is a directory, the copies go into it. With several sources it must be
one, and their names must differ. Holes are kept. A copy takes its name only once
it is whole, so a failed or interrupted one leaves an existing file as it was.
Symbolic links on the server are not followed. A file that changes during the
copy, or whose mode or links do, fails it.

A copy that replaces a file keeps its mode and ACL, and its owner and group where
you may set them. If the group cannot be kept, the new group gets no permissions,
and others get no more than the old group had.

A new copy gets the mode and ACL of its original. *get* without *-r* applies the
umask to them. If the original has no ACL, the copy inherits its directory's
default ACL. Where an ACL cannot be set, the copy gets a mode that gives nobody
more, and *--log-level warning* names it. A server without NFSACL shows only
modes, whose group bits may be the mask of an ACL.

A _FILE_ of *-* is standard input or output. *get* writes its sources there one
after another. *put* reads to the end of the input, so check that the program
which wrote it has succeeded.

*get* can also write to a pipe, a device or one of its own descriptors, such as
/dev/stdout or /dev/fd/_N_. These get the data as it comes, at the descriptor's
offset, so a failed copy leaves a part there. It refuses a regular file that is
named by another process's descriptor.

A copy outlasts lost connections and a restart of the server. *put* makes only
calls that are safe to repeat, and sends again what the server may have lost. If
the server stops answering just as the copy is given its name, *put* says so:
the file is then either as it was or the whole copy. A server other than
*rdmarpcd*(8) cannot be told to drop a failed path's calls, so a WRITE that the
network has delayed may store the same bytes again after *put* has ended.

On SIGINT, SIGTERM or SIGHUP a copy waits for its calls in flight and removes
its temporary file, .rdmarpc-_NUMBER_. The same signal again ends it at once.

A copy that takes over half a second shows a progress bar, if standard error is
a terminal.

If one of several files fails, that is reported, the others are still copied, and
the exit status is 1. A server that stops answering ends them all.

*-r*, *--recursive*
	Copy directories with all that is in them, and keep modes, ACLs, times,
	symbolic links, and hard links within a tree. Owners, and the setuid and setgid
	bits of files are not kept. A device, a FIFO or a socket is an error.

	A target that does not exist becomes the copy, and directories that exist are
	added to. A source that ends in */.* stands for what it holds. Below the local
	paths that you name, no link is followed on either side, so a server cannot
	make *get* write elsewhere. A link in the place of a file is replaced, and one
	in the place of a directory is an error.

*--jobs* _N_
	Files at a time, 1 to 256. They share one connection. The default is 8.

*--depth* _N_
	Calls in flight for each file, 1 to 4096. The default is 8.

*--mount-port* _PORT_
	As for *ls*.

## mkdir

Makes directories, with the mode that your umask leaves.

*-p*, *--parents*
	Also make missing parents, and accept a directory that exists.

*--mount-port* _PORT_
	As for *ls*.

## rm

Removes files without asking, and goes on after one that fails. It removes a
symbolic link and not what that leads to. It refuses the root of an export, and
a _PATH_ that has .. in it or ends in a dot.

*-r*, *--recursive*
	Also remove directories with all that is in them, but for other file systems
	below them.

*--jobs* _N_, *--mount-port* _PORT_
	As for *get*.

## doctor

Prints one line for each finding: *ok*, *warn* or *FAIL*, with the fix under the
last two. The first failure is repeated on standard error. It changes nothing,
and never hangs: a step that is not over after three times *--timeout* and two
seconds fails, whatever it waits for.

Without a _URL_ it makes all of these checks on this machine. Run it as the user
who will run the server or client.

*device*
	There is an RDMA device, and this user can open it.

*port*, *address*
	A port is active, and has an IP address. One that is not is only a warning
	if another will do.

*memlock*
	The hard limit on locked memory holds one largest call. It is a warning if
	it does not hold a server's default pool.

*rpcbind*
	It answers on 127.0.0.1. If it is not running, that is a warning.

*round trip*
	A server and a client within the command move 256KiB by RDMA Read and back
	by RDMA Write: on each port with an address, and on rdma+tcp over loopback.
	On siw, which is for clients only, the server is on rdma+tcp. This does not
	cross the network.

With a _URL_ it takes the steps of an NFSv3 mount, up to the first that fails,
and then tries version 4. Without a _PATH_ it uses the first export.

Without a port below 1024, which the kernel's client always has on TCP,
a refusal by MOUNT is only a warning: *connect* is still
tried, and then *GETATTR* fails for want of a handle.

*MOUNT*
	Mounts the export that holds _PATH_, over TCP at the port that rpcbind
	gives. Failing that it tries TCP port 2049 (for tcp://, the _URL_'s port)
	and then the _URL_ itself, and warns of what the kernel's client would need.

*connect*
	Connects to the _URL_, and makes a NULL call.

*GETATTR*, *LOOKUP*
	Examines the export's root with GETATTR and FSINFO, and follows _PATH_.

*READDIR*
	If _PATH_ is a directory, looks in it for a file. Shown only if it fails.

*READ*
	Makes one READ of the largest size, from _PATH_ or from the largest readable
	file at the start of its listing. Less than 64KiB says little about the
	network, and is a warning.

*locks*
	Finds the lock manager and the status monitor through rpcbind, and asks the
	first about the export. It takes no lock, and what is amiss is a warning. It
	does not check that the server can reach this machine's own. Only version 3
	needs these.

*NFSv4*
	Makes a session of version 4.2, or else 4.1, looks _PATH_ up, and ends the
	session. On RDMA it takes no reserved port, as the kernel's client takes none. A
	refusal is a warning, which names *insecure_rdma* where the export lacks that. If
	*rdmarpcd* cannot serve version 4, *rdmarpcctl clients* says why.

*--mount-port* _PORT_
	The TCP port of the server's MOUNT program.

# OPTIONS

These follow any command.

*--timeout* _TIME_
	How long one call may take. The default is 1min, 10s for *ping*, and 5s for
	*doctor*, where it also limits connecting.

*--source* _ADDRESS_
	The local address to connect from, which also selects the RDMA device.

*--log-level* debug|info|warning|error|off
	Log the transport's events, and ACLs that a copy has lost, to
	standard error. The default is off.

*--crc* off|on
	Whether rdma+tcp asks for CRC32c. By default it does, except on loopback.

*--mpa-revision* _N_
	The MPA revision of rdma+tcp, 1 or 2. The default is 2.

*--no-memory-windows*
	On a device that has memory windows, register each chunk for its call, in
	place of copying arguments into buffers that stay registered. On rxe,
	where a peer could crash the kernel through a window, they are used only with
	*RDMARPC_ALLOW_RXE_WINDOWS*=1 in the environment.

*-h*, *--help*
	Print the command's options, and exit.

With several paths, *bench*, *ls*, *get* and *put* also take these:

*--policy* round-robin|fewest-in-flight
	Paths of one priority take turns, or each call goes to the one with the
	fewest calls in flight (the default).

*--heartbeat-timeout* _TIME_
	A path that has been quiet for 500ms is sent a NULL call, and has failed if
	nothing arrives for this long. The default is 1s. Raise it for a link that
	takes longer to carry the calls in flight.

These are as in *rdmarpcd*(8), for this end of the connection:
*--max-payload*, *--credits*, *--inline-send*, *--inline-receive*,
*--send-queue-depth*, *--max-chunks*, *--max-segments*,
*--no-remote-invalidation*, *--handshake-timeout*, *--stall-timeout*, *--spin*,
*--type-of-service*, *--ack-timeout*, *--completion-vectors*,
*--no-relaxed-ordering* and *--no-numa-placement*, which here places only memory.

*rdmarpc --version* prints the version.

# EXIT STATUS

*0*
	Success. For *doctor*, there may be warnings.

*1*
	Failure. For *ping*, a path did not answer. For *bench*, a call failed or
	its data was wrong. For *doctor*, a step failed.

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

Copy a tree, pack another into a file on the server, and remove the first:

```
rdmarpc put -r results rdma://192.0.2.1/srv/data/
tar -cz src | rdmarpc put - 192.0.2.1:/srv/data/src.tar.gz
rdmarpc rm -r 192.0.2.1:/srv/data/results
```

Copy over two RDMA links, with TCP as a standby:

```
rdmarpc put results.tar rdma://192.0.2.1,rdma://198.51.100.1,tcp://192.0.2.1/srv/data/
```

Check this machine, and then find why a mount hangs:

```
rdmarpc doctor
rdmarpc doctor rdma://192.0.2.1/srv/data
```

# SEE ALSO

*rdmarpcd*(8), *rpcinfo*(8), *rping*(1)

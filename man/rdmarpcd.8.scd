rdmarpcd(8) "rdmarpc" "System Manager's Manual"

# NAME

rdmarpcd - serve NFS over RDMA and TCP from an ordinary process

# SYNOPSIS

*rdmarpcd* [*--config* _FILE_] [*--listen* _URL_]... [*--export* _DIR_]... [*--allow* _CIDR_]... [_OPTION_]...

# DESCRIPTION

*rdmarpcd* serves NFS versions 3, 4.1 and 4.2, MOUNT version 3 and the echo program
of *rdmarpc*(1), each on every listener. Clients mount an export by its absolute
path. As a gateway it forwards other calls to servers on TCP.

It stays in the foreground. On standard output it prints each listener with its
real port, a mount command and an fstab line for each export and listener, and
then the line *ready*. Its log goes to standard error.

The mount commands have version 4.2 where all of the export's clients will be let
in with it. Elsewhere it prints why not, and a command with version 3. Version 4
needs one port and no rpcbind, for locks too. *getfacl*(1) and *setfacl*(1) work
only on a mount of version 3, whose options are under *EXAMPLES*. On version 4, use
*nfs4_getfacl*(1) and *nfs4_setfacl*(1).

As root it acts with each caller's user and groups. As any other user it gives
that user's rights to that user alone, and lets others only read. It believes
the ids that a client's root sends, and nothing is encrypted, so allow only
hosts and networks that you trust.

Clients' locks exclude each other, and *fcntl*(2) locks on the server. For NFS
version 3 it serves NLM version 4 and NSM on each tcp:// listener, and on its port
on UDP. Clients find them through rpcbind, for which a root daemon stands in if
none is running. Where those locks cannot be offered, it prints why in place of a
command with version 3.

At start it raises its soft limits on open files and locked memory to the hard
ones. On rdma:// it keeps within the second, unless it has CAP_IPC_LOCK.

# VALUES

_URL_
	*rdma://*_HOST_[:_PORT_] is RPC-over-RDMA on an InfiniBand, RoCE or iWARP
	device, by default on port 20049. For loopback and siw, see *rdmarpc*(7).

	*rdma+tcp://*_HOST_[:_PORT_] is the same protocol on iWARP in software, by
	default on port 20049. The server needs no device. A Linux client needs siw
	or an iWARP device.

	*tcp://*_HOST_[:_PORT_] is RPC over TCP, by default on port 2049. Linux sends
	MOUNT this way even for an RDMA mount.

	An IPv6 address goes in brackets. Port 0 picks a free one.

_CIDR_
	An address or a network, such as 192.0.2.0/24 or 2001:db8::/32.

_SIZE_
	Bytes, or a number with K, M, G or T, such as 64M or 1.5GiB. Units are powers
	of 1024 however they are spelt.

_TIME_
	A number with us, ms, s, min, h or d, such as 30s; or 0. A year is the most.

_LIST_
	Numbers and ranges, such as 0-3,8.

# OPTIONS

*--config* _FILE_
	Read settings from this file; see *rdmarpcd.toml*(5). Options win over it.
	For that, every switch also has its other form, with or without *no-*.

*--listen* _URL_
	Listen here. Repeatable. Listeners that no allowed client can reach are an
	error, unless there are others that one can.

	By default it listens on each of its addresses that lies in an allowed
	network, or else leads to it. Each gets tcp://, and rdma:// if it is on a
	RoCE or iWARP device that is safe to listen on. Loopback gets rdma+tcp:// too.
	On InfiniBand, where a peer's address cannot be checked, name the listeners.
	The addresses are chosen at the start, on a reload, and when a network is
	allowed. With *--exports-file* it takes all of its addresses.

*--wait-for-address*
	If a listener's address or device is not there yet, start anyway and keep
	trying.

*--allow* _CIDR_
	Admit these hosts, in place of the default, loopback. Repeatable. It is also
	the list for each export that has none of its own. Root exports nothing on
	the default list.

*--deny* _CIDR_
	Refuse these hosts, whatever *--allow* or an export says. Repeatable.

*--log-level* debug|info|warning|error|off
	The default is info.

*--check*
	Check the options, the file and the exports, print *ok* and exit. Nothing is
	created, and no address is tried, so a port that another process has goes
	unnoticed. If an export has rules for single hosts, as all in an exports file
	do, it first prints each export with its rules in the order tried. No name in
	them is looked up.

*-h*, *--help*, *--version*
	Print the options or the version, and exit.

## Administration

*--admin* _ADDRESS_
	Serve *rdmarpcctl*(8) on *unix:*_PATH_ or on _HOST_:_PORT_, or with *off* not at
	all. The default is auto, the socket that it finds unaided. If another daemon
	has that one, the next free name beside it is taken, with a warning. Here,
	unlike with *--listen*, 0.0.0.0 and [::] each take both IPv4 and IPv6.

*--admin-cert* _FILE_, *--admin-key* _FILE_, *--admin-ca* _FILE_
	PEM files, which _HOST_:_PORT_ requires: the server's certificate, its key,
	and the authority that signs operators' certificates.

*--metrics* _HOST_:_PORT_
	Serve Prometheus metrics there, at /metrics, to all who can reach it.

## NFS

*--export* _DIR_
	Serve this directory. Repeatable.

*--export-with* _DIR_ _OPTIONS_
	Serve this directory with options of its own; see *EXPORT OPTIONS*.
	Repeatable.

*--exports-file* _FILE_
	Serve the entries of this file, which is written as in *exports*(5) and has
	its defaults. A folder stands for its \*.exports. The folder _FILE_.d is read
	too, if it exists. Repeatable; no file is read twice. An option that
	cannot be honoured, such as *refer=* or *sec=krb5*, is an error, and one that
	changes nothing here, such as *async*, is accepted. The file may also have
	*insecure_rdma* and *delegations*, which the kernel's server does not take.

*--read-only*
	Make *ro* the default for exports.

*--no-root-squash*
	Make *no_root_squash* the default for exports.

*--manage-gids*
	Give every export *manage_gids*, those of an exports file included.

*--state-dir* _DIR_
	Where the key for file handles and the records of clients with locks or opens are
	kept. If the key is lost, clients must mount again. The default is under *FILES*.

*--no-rpcbind*
	Do not register with rpcbind or stand in for it, and so offer no locks on NFS
	version 3. Otherwise NFS, MOUNT and the lock manager are registered if there is an export,
	rpcbind is running, and no other server holds the entries. A reload tries again.

*--open-files* _N_
	Descriptors kept open for each export. Together they then keep at most half of
	the limit on open files. The default is 0, with which all exports share a
	quarter of it.

*--index-entries* _N_
	Names of files remembered for each export. All exports together keep at most
	four times as many. The default is 1048576.

## NFS version 4

Version 4 is served from the first export on, unless it is forwarded. If the
records of clients cannot be opened, the daemon says why and keeps trying, and
until then a mount without *vers=* falls back to version 3.

*--id-domain* _DOMAIN_
	An owner that a client gives as _NAME_@_DOMAIN_ must have this domain, of at most
	200 bytes. Numbers are always taken. By default it is what follows the first dot
	in the host's name, or else localdomain.

*--named-owners*
	Tell clients the owners of files as _NAME_@_DOMAIN_, and not as numbers. An id
	without a name stays a number.

## Locks

*--grace-period* _TIME_
	For this long after a restart, clients reclaim their locks and opens, and nobody
	gets a new lock or an open of version 4. It is skipped if no client had any, and
	ends early if all were of version 4 and have reclaimed. The lease of a version 4
	client is as long, in whole seconds and at least one. The default is 90s.

## Gateway

An upstream sees every client as this machine, so *--allow* is the access control
for all that the upstream grants it; an export's own list does not add to it.
*--read-only* and *--no-root-squash* do not apply to forwarded calls, and without
an export they are an error.

If an upstream fails, its clients' connections are closed, so that they
retransmit. After that, or after a restart of the gateway, a call that changes
something may run twice, unless it is in an NFSv4.1 session and the upstream has
not restarted. Forwarded programs are not registered with rpcbind.

*--stall-timeout* also limits how long a client may take over a callback, and how
long an upstream's connection stays for replies that nobody waits for.

*--forward* _URL_
	Forward every program and version that is not served here to this tcp://
	server. With no export, that includes NFS and MOUNT. With one, it leaves out
	NLM and NFSACL too. NFS version 4 is forwarded in either case, so the exports
	then have only version 3. A name is looked up once, at the start.

*--route* _PROGRAM_[/_VERSION_] _URL_
	Forward this program there instead: *nfs*, *mount* or a number. The most exact
	route wins. A route that takes nfs/4 leaves the exports only version 3.
	Repeatable.

*--forward-reserved-port*
	Connect to upstreams from a port below 1024 for clients that are privileged or
	on RDMA, and forward MOUNT only for the privileged. NFSv4 has no MOUNT, so any
	user on RDMA can then claim any uid. It needs CAP_NET_BIND_SERVICE.

*--forward-timeout* _TIME_
	An upstream that leaves a call unanswered for this long has failed. The
	default is 5min.

## Resources

*--shards* _N_
	Threads that carry connections, at most 1024. The default, 0, is one for each
	entry of *--cpus*, or else for each CPU up to 8, or for every second CPU up to
	32 if that is more. CPUs and memory count as far as the process's affinity
	and its control group allow.

*--cpus* _LIST_
	Pin the shards to these CPUs in turn. By default none is pinned, and they
	keep to the NUMA nodes of the RDMA devices.

*--workers* _N_
	The most threads that wait on disks, 1 to 4096. The default is 16, or twice
	the CPUs up to 256 if that is more. Those that stuck storage holds are
	replaced, up to four times as many in all.

*--stuck-timeout* _TIME_
	A file system or an NFS upstream that leaves a call unanswered for this long
	is stuck. That is logged, and the server's state is degraded. Calls that wait
	behind such a file system are told to try again later. The default is 10s.

*--pool-budget* _SIZE_
	Memory for large calls and replies. It must hold one largest call with its
	reply. An rdma:// listener lowers it to fit the limit on locked memory. The
	default is 256MiB, or a 64th of the memory up to 4GiB if that is more,
	rounded down to a power of two.

*--pool-low-watermark* _PERCENT_
	An idle pool shrinks to this share of its budget. The default is 5.

*--pool-high-watermark* _PERCENT_
	Above this share, spare memory is given back before more is taken. The
	default is 75.

*--accept-backlog* _N_
	Connection requests that may wait on one listener, 1 to 1048576. The default
	is 4096.

*--max-connections* _N_
	1 to 16777216. The default is 16384.

*--max-connections-per-address* _N_
	1 to 16777216. The default is 1024.

*--reply-cache-size* _SIZE_
	Memory for the replies that answer retransmissions of calls that must not run
	twice. The default is 32MiB.

*--reply-cache-lifetime* _TIME_
	How long such a reply is kept. The default is 5min.

*--session-linger* _TIME_
	How long a client's session is kept after its last connection has gone, so
	that the client can learn what became of its calls. The default is 2min.

*--shutdown-timeout* _TIME_
	How long stopping waits for calls in flight. The default is 10s.

## Transport

*--max-payload* _SIZE_
	The most data in one call or reply, 4KiB to 64MiB. NFS's rsize and wsize
	follow it, up to 1MiB. The default is 1MiB.

*--credits* _N_
	The most calls in flight on a connection, 1 to 4096. The default is 128.

*--backchannel-credits* _N_
	The same for calls from server to client, 1 to 64. The default is 2.

*--inline-send* _SIZE_, *--inline-receive* _SIZE_
	The inline thresholds to offer (RFC 8797): multiples of 1KiB, up to 256KiB.
	The default is 4KiB.

*--send-queue-depth* _N_
	Work requests in a send queue, 2 to 16384. The device may grant fewer. The
	default is 256.

*--max-chunks* _N_
	The most chunks in a Read list or a Write list, 2 to 64. The default is 8.

*--max-segments* _N_
	The most segments in one chunk, 1 to 1024. The default is 64.

*--no-remote-invalidation*
	Do not offer remote invalidation.

*--handshake-timeout* _TIME_
	How long a connection may take to be established. The default is 10s.

*--stall-timeout* _TIME_
	Close a connection on which a reply or a call's Reads take this long to
	finish, or on TCP to move 4KiB. The default is 30s.

*--idle-timeout* _TIME_
	Close a connection that has carried no call for this long; 0 is never. The
	default is 6min.

*--spin* _TIME_
	How long a thread polls after work before it sleeps; 0 is never. Long work
	earns it more: twice as long as the work took, up to 20 times _TIME_. It polls
	less while that finds nothing, or other threads want the CPU. The default is
	50us, and the most is 10s.

*--type-of-service* _N_
	The IP type-of-service byte, 0 to 255, which selects the traffic class on
	RoCE. By default the system chooses.

*--ack-timeout* _N_
	InfiniBand and RoCE wait 4.096 us times 2^_N_ for an acknowledgement, 1 to
	31. By default the system chooses.

*--crc* off|on
	With *on*, every rdma+tcp connection uses CRC32c. With *off*, the default,
	only those whose client asks for it do, which siw never does.

*--completion-vectors* _LIST_
	The device's completion vectors, which the shards take in turn. By default
	all are used.

*--no-relaxed-ordering*
	Register memory without relaxed ordering. Many machines need it for a NIC's
	full rate, but a few are slower with it.

*--no-numa-placement*
	Do not keep registered memory, shards and workers on the NUMA nodes of the
	devices that rdma:// listens on.

# EXPORT OPTIONS

*--export-with* takes two words: the directory, which may hold any character,
and these options joined by commas. Each holds for all of the export's clients
that have no rule of their own.
Options that contradict each other are an error, and so are those that need root
in a daemon that is not.

*allow=*_CIDR_
	These hosts may use the export, in place of those of *--allow*. Repeatable.
	They may connect even if *--allow* leaves them out, which gives them no other
	export. While the daemon's list is empty, an export without this option shows
	0.0.0.0/32, which is nobody.

*client=*_HOSTS_[(_OPTIONS_)]
	Like *allow=*, for hosts with options of their own: any from *ro* to
	*nohide* below, and *manage_gids*. The others are the export's. Repeatable.

	_HOSTS_ is a name or an address, a network, a wildcard such as \*.example.org,
	an @netgroup, or \* for all. A client gets the first of these kinds that it
	matches, and within a kind the first rule. A client's name counts only if it
	leads back to its address. While a rule is not numeric, every host may connect.

*deny=*_HOSTS_
	Refuse these hosts, whatever else they match. Repeatable.

*ro*, *rw*
	Refuse or permit changes. The default is *rw*.

*root_squash*, *no_root_squash*
	Treat a client's root as the anonymous user, which is the default, or as
	root, which needs root.

*all_squash*
	Treat every caller as the anonymous user. In a daemon that is not root, that
	is the daemon's own user, so every caller gets its rights.

*anonuid=*_N_, *anongid=*_N_
	The anonymous user's ids. The default is 65534. Other ids than the daemon's
	own need root.

*secure*, *insecure*
	A caller's ids are believed if it is root on this machine, comes from a TCP
	port below 1024, or is on RDMA and has mounted in one of those ways. An
	ordinary user of this machine is served as the user that it is. *secure*, the
	default for root, refuses all other callers and logs why. A daemon that is not
	root takes them as anonymous by default. *insecure* believes every caller.

*insecure_rdma*
	Also believe the ids of every caller on RDMA, except on rdma+tcp:// over
	loopback, where the caller's user is known. Any user of an allowed host can then
	claim any uid there.

	NFS version 4 has no MOUNT, and Linux connects over RDMA from a port that is not
	reserved. So version 4 is refused on rdma://, and on rdma+tcp:// from other hosts,
	unless the export has this option, or *insecure*, or *all_squash* in a daemon
	that is not root and without *secure*. The same holds for each export that the
	path leads through. A mount without *vers=* then falls back to version 3.

*crossmnt*, *nocrossmnt*
	Whether the file systems that are mounted below the directory are served with
	it, each with an fsid of its own. By default each is an empty directory. One
	that is itself exported is served only under its own options. Subvolumes of
	btrfs are served in any case.

*hide*, *nohide*
	Whether this mount is an empty directory to the clients of an export above it
	that lacks *crossmnt*. The default is *nohide*, but *hide* in an exports file.

*mountpoint*
	While no file system is mounted on the directory, have clients try again
	later.

*fsid=*_N_
	Name the export by this number in file handles, and not by a hash of its
	path, so that it can move. An export with *fsid=*0 is the root of NFS version 4 for
	the clients that it admits. They mount it as /, the exports below it by their
	paths from there, and all others only with version 3.

*delegations*
	Declare that nothing but this daemon changes the files, so that version 4
	clients may be given read delegations. A client that has one does not see a change
	that is made on the server itself. A RAM disk always has them.

*manage_gids*
	Take a caller's groups from this machine's user database alone. By default
	those are added only if the call's list of 16 is full.

*force_index*
	Find files through the index even where kernel handles would work.

*backend=*posix|memory
	Serve the directory, which is the default, or a RAM disk that clients mount by
	that path. The directory need not exist then. A RAM disk starts empty, and is
	lost when the daemon exits. A reload keeps it unless its path or *fsid*
	changes. It needs *size*, and takes neither *mountpoint* nor *force_index*.

*size=*_SIZE_
	The most that a RAM disk holds, its metadata included. The least is 64 KiB.

# SIGNALS

On SIGHUP it reads its files again, and undoes what *rdmarpcctl* has changed, but
a revoked network stays revoked. A bad file changes nothing.
See RELOADING in *rdmarpcd.toml*(5).

On SIGTERM or SIGINT it stops listening, lets the calls in flight finish, closes
its connections and logs its totals at level info, as one line with
"counters: _name_=_value_ ...". Calls that outlast *--shutdown-timeout* get no
reply, so their clients retransmit. Five seconds later, or on a second signal,
it exits even if a thread still waits on a disk.

# ENVIRONMENT

*NOTIFY_SOCKET*
	Where to tell systemd that it is ready, reloading or stopping.

The daemon clears its umask, so that clients alone decide the modes of their
files. If a library is to write a debugging log, as with *VERBS_LOG_FILE*, create
that file first, or everyone may write to it.

# FILES

_PREFIX_/lib/systemd/system/rdmarpcd.service
	Runs it as root with /etc/rdmarpcd.toml, without a limit on locked memory, and
	restarts it every 3 seconds after a failure, unless its exit status is 2. To
	make it wait for an export's file system, add RequiresMountsFor= in a drop-in.
	*systemctl reload* runs *rdmarpcctl config reload*; if *admin* is not auto,
	override ExecReload=, or send SIGHUP.

/var/lib/rdmarpc
	The state directory of root.

$XDG_STATE_HOME/rdmarpc, or else ~/.local/state/rdmarpc
	The state directory of other users.

# EXIT STATUS

*0*
	It was stopped by a signal, or *--check* found nothing wrong.

*1*
	It could not start, ran out of heap memory, or had to exit while a thread was
	still waiting.

*2*
	The command line or the file is wrong.

# EXAMPLES

Serve a directory to this machine, with no RDMA device:

```
rdmarpcd --export ~/data --allow 127.0.0.1
```

Serve a cluster from a RoCE or iWARP device, and mount from one of its nodes:

```
rdmarpcd --export /srv/data --allow 192.0.2.0/24
mount -t nfs -o vers=3,proto=rdma,port=20049 \\
    -o mountproto=tcp,mountport=2049 192.0.2.1:/srv/data /mnt
```

Do the same with version 4.2, if every user of the nodes is trusted:

```
rdmarpcd --export-with /srv/data insecure_rdma --allow 192.0.2.0/24
mount -t nfs -o vers=4.2,proto=rdma,port=20049 192.0.2.1:/srv/data /mnt
```

Give two networks different rights:

```
rdmarpcd --listen rdma://0.0.0.0 --listen tcp://0.0.0.0 \\
    --export-with /srv/scratch allow=192.0.2.0/24,mountpoint \\
    --export-with /srv/sets ro,all_squash,allow=198.51.100.0/24
```

Put RDMA in front of an NFS server on this machine, whose MOUNT has its own port:

```
rdmarpcd --listen rdma://192.0.2.1 --listen tcp://192.0.2.1 \\
    --allow 192.0.2.0/24 --forward tcp://127.0.0.1:12049 \\
    --route mount tcp://127.0.0.1:12048
mount -t nfs -o vers=4.2,proto=rdma,port=20049 192.0.2.1:/srv/data /mnt
```

Run it as a service, starting from the sample configuration. _PREFIX_ is /usr for
the Debian package, and by default /usr/local:

```
cp PREFIX/share/rdmarpc/rdmarpcd.toml /etc/
editor /etc/rdmarpcd.toml
systemctl enable --now rdmarpcd
```

# SEE ALSO

*rdmarpcd.toml*(5), *rdmarpcctl*(8), *rdmarpc*(1), *rdmarpc*(7), *exports*(5), *nfs*(5),
*rdma*(8)

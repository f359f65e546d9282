rdmarpcd.toml(5) "rdmarpc" "File Formats Manual"

# NAME

rdmarpcd.toml - the configuration file of rdmarpcd

# SYNOPSIS

*rdmarpcd --config* _FILE_ [*--check*]

# DESCRIPTION

The file is TOML 1.0 in UTF-8. CRLF and a byte order mark are fine. *rdmarpcd*(8)
reads one only if *--config* names it; its systemd unit names /etc/rdmarpcd.toml.

Each key is the option of that name, and has its meaning and its default. A
setting takes its value from the first of these that has one: *rdmarpcctl*(8),
the command line, the file, and the default. That one gives all of a list.

The first mistake is reported with its line, and a misspelt name with the
right one.

# VALUES

Switches are *true* or *false*. _N_ and _PERCENT_ are whole numbers. All else
goes in quotes, and is written as in *rdmarpcd*(8): "64MiB", "64M", "30s". A
_SIZE_ may also be a number of bytes, and a _LIST_ an array of numbers.

Where a key takes an array, one entry may stand without brackets. An empty array
means none, and not the default.

A relative _DIR_, _FILE_ or unix:_PATH_ starts at the file's directory. Neither ~
nor variables are expanded.

# LIVE KEYS

A reload puts these into effect.

*listen* = [_URL_, ...]
	Where to listen. Connections outlast their listener.

*wait-for-address* = false
	Whether a new listener keeps trying if its address is not there yet.

*allow* = [_CIDR_, ...]
	Who may connect, and use each export that names no hosts of its own. Clients
	that are no longer admitted are cut off, and their mounts get errors.

*deny* = [_CIDR_, ...]
	Who is refused, whatever admits them.

*log-level* = "info"
	debug, info, warning, error or off.

*export* = [_DIR_, ...]
	Directories to serve with the default options. For others, write tables
	instead; see *EXPORTS*.

*exports-file* = [_FILE_, ...]
	Files in the form of *exports*(5), or folders of them. Each _FILE_ brings the
	folder _FILE_.d, if that exists. A reload reads them again.

*read-only* = false, *root-squash* = true, *manage-gids* = false
	The defaults for exports. *--no-root-squash* is *root-squash* = false.

*rpcbind* = true
	Whether to register with rpcbind, and so to offer locks on NFS version 3.

# KEYS THAT NEED A RESTART

*admin* = _ADDRESS_, *admin-cert* = _FILE_, *admin-key* = _FILE_, *admin-ca* = _FILE_
	Where *rdmarpcctl*(8) finds the daemon, and the files for mutual TLS.

*metrics* = _HOST_:_PORT_
	Where to serve Prometheus metrics.

*state-dir* = _DIR_, *open-files* = _N_, *index-entries* = _N_
	The key for file handles, and the caches of open files and of names.

*id-domain* = _DOMAIN_, *named-owners* = false
	How NFS version 4 writes the owners of files.

*grace-period* = _TIME_
	How long clients may reclaim their state after a restart, and their lease.

*forward* = _URL_, *forward-reserved-port* = false, *forward-timeout* = _TIME_
	The gateway's upstream for all that is not served, and how it is reached.

*route* = [_TABLE_, ...]
	Other upstreams; see *ROUTES*.

*shards* = _N_, *cpus* = _LIST_, *workers* = _N_, *stuck-timeout* = _TIME_, *spin* = _TIME_
	Threads.

*pool-budget* = _SIZE_, *pool-low-watermark* = _PERCENT_, *pool-high-watermark* = _PERCENT_
	Memory for large calls and replies.

*accept-backlog* = _N_, *max-connections* = _N_, *max-connections-per-address* = _N_
	Limits on connections.

*reply-cache-size* = _SIZE_, *reply-cache-lifetime* = _TIME_, *session-linger* = _TIME_
	What is kept for clients that retransmit or come back.

*max-payload* = _SIZE_, *max-chunks* = _N_, *max-segments* = _N_
	Limits on one call.

*credits* = _N_, *backchannel-credits* = _N_, *send-queue-depth* = _N_
	Limits on one connection.

*inline-send* = _SIZE_, *inline-receive* = _SIZE_, *remote-invalidation* = true
	What to offer a client (RFC 8797).

*handshake-timeout* = _TIME_, *stall-timeout* = _TIME_, *idle-timeout* = _TIME_, *shutdown-timeout* = _TIME_
	When to give up.

*type-of-service* = _N_, *ack-timeout* = _N_, *completion-vectors* = _LIST_
	Tuning of the device.

*relaxed-ordering* = true, *numa-placement* = true
	How the device reaches memory, and where that and the threads lie.

*crc* = "off"
	Whether rdma+tcp requires CRC32c: "off" or "on".

# EXPORTS

Each *[[export]]* table serves one directory. In TOML every key after a table's
heading belongs to that table, so tables come last.

*path* = _DIR_
	Required.

*options* = _OPTIONS_
	The EXPORT OPTIONS of *rdmarpcd*(8), joined by commas or as an array. They are
	the place for one export's hosts, *ro* and squashing: the keys *allow*,
	*read-only* and *root-squash* are defaults for every export.

# ROUTES

Each *[[route]]* table forwards one program, as *--route* does.

*program* = _PROGRAM_
	Required: "nfs", "mount" or a number.

*version* = _N_
	Without it, every version.

*upstream* = _URL_
	Required.

# RELOADING

SIGHUP and *rdmarpcctl config reload* read the file again. The command line
still wins. Changes made by *rdmarpcctl* last until the next reload, which undoes
them, *drain* included, and logs that; they are never written to the file. The
exception is a network taken off the allow list, which stays revoked; see *allow*
*remove* in *rdmarpcctl*(8).

If the file has a mistake, or a listener or an export cannot be opened, nothing
changes. A key that needs a restart keeps its value, and the log says so.
While NFSv3 is forwarded, no export can be added. Whether NFSv4 is served or
forwarded follows the routes, so only a restart changes that. While listeners
change, new connections wait, and are served only under the rules that result.

Listeners and exports that stay are not interrupted. An export whose options
change keeps its clients' file handles, unless its *fsid* changes.

If an export's path now leads to another directory or mount, that one is served,
as after a restart, and handles of another directory become stale. If it leads to
none, or does not answer in two seconds, the export stays as it is, the log warns,
and the reload goes on. A new export whose disk hangs holds up its own reload and
later ones by SIGHUP, but nothing that *rdmarpcctl* does.

# FILES

_PREFIX_/share/rdmarpc/rdmarpcd.toml
	A sample.

# EXIT STATUS

*rdmarpcd --check* exits with 0 for a good file, 2 for a mistake in it, and 1 if
the file or something that it names cannot be used.

# EXAMPLES

Serve a cluster, with one export for another network:

```
listen = ["rdma://192.0.2.1", "tcp://192.0.2.1"]
allow = ["192.0.2.0/24"]
pool-budget = "1GiB"

[[export]]
path = "/srv/scratch"

[[export]]
path = "/srv/sets"
options = ["ro", "all_squash", "allow=198.51.100.0/24",
           "client=198.51.100.7(rw)", "deny=198.51.100.9"]
```

Put an edit into effect, and see where each value came from:

```
rdmarpcctl config reload
rdmarpcctl config show
```

# SEE ALSO

*rdmarpcd*(8), *rdmarpcctl*(8), *rdmarpc*(7)

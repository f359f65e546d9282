# shellcheck shell=bash disable=SC2034
# What checks have to work with. A file in checks/ defines functions, and declares each check as
#     check NAME SECONDS FUNCTION [ARGUMENT...]
# or with `long_check` if only --long is to run it. Each feature needs a check that is not long.
# A check runs in the guest, as root, in an empty $WORK, under `set -euo pipefail`. Its processes,
# mounts, devices and interfaces are removed after it.

# These paths are the same on the guest and the host. Only $SHARED is one writable folder to both.
LAB_PATH=/run/lab/bin:/usr/sbin:/usr/bin:/sbin:/bin
BUILD=/run/lab/build
SOURCE=/run/lab/source
SHARED=/run/lab/shared
WORK=/run/lab/work
STATE=$WORK/state

GUEST_IP=10.88.0.1 GUEST_IP6=fd88::1         # dummy0, within the guest
GUEST_ETH_IP=10.77.0.2 GUEST_ETH_IP6=fd77::2 # eth0, which leads to the host
HOST_IP=10.77.0.1 HOST_IP6=fd77::1           # in a network namespace of the lab's own

MARK=@@lab@@
AS_USER=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
DAEMON_PREFIX=()
SERVER_SIDE=guest
NFS_VERSION=3

# check_on_devices NAME SECONDS FUNCTION: declares NAME-rxe, and NAME-siw as a long check. FUNCTION
# gets the device.
check_on_devices() {
  check "$1-rxe" "$2" "$3" rxe
  long_check "$1-siw" "$2" "$3" siw
}

# check_version_4 TOPIC SECONDS QUICK FUNCTION: declares nfs4-TOPIC-VERSION-SETUP-USER for each minor
# version, fabric and user of the daemon. All but QUICK are long. FUNCTION gets SETUP, USER and a seed.
check_version_4() {
  local cell kind seed=10
  for cell in 4.{1,2}-{rxe,host}-{root,user}; do
    if [[ $cell == "$3" ]]; then kind=check; else kind=long_check; fi
    [[ $cell =~ (.*)-(.*)-(.*) ]]
    "$kind" "nfs4-$1-$cell" "$2" on_version "${BASH_REMATCH[1]}" "$4" "${BASH_REMATCH[@]:2}" $((++seed))
  done
}

fail() {
  echo "failed: $*" >&2
  # In the guest's interactive shell, an exit would end the session.
  if [[ $- == *i* ]]; then kill -INT $$; else exit 1; fi
}

# Starting a process is slow in the guest, so this waits on a pipe that stays empty.
pause() { read -rt 0.1 <>/run/lab/pause || true; }

# wait_until SECONDS COMMAND...
wait_until() {
  local deadline=$((SECONDS + $1))
  until "${@:2}"; do
    ((SECONDS < deadline)) || fail "not within $1 s: ${*:2}"
    pause
  done
}

answers() { rdmarpc ping --count 1 --timeout 2s "$1" >/dev/null 2>&1; }

# expect_error REGEX COMMAND...: it exits with 1, and its standard error is one line that matches.
expect_error() {
  local error status=0
  error=$("${@:2}" 2>&1 >/dev/null) || status=$?
  echo "$error"
  ((status == 1)) || fail "exit status $status, not 1, from: ${*:2}"
  [[ $error != *$'\n'* && $error =~ $1 ]] || fail "that is not one line that matches: $1"
}

# on_host COMMAND...: gives its output, both streams as one, when it has ended. It has no input.
on_host() {
  local file
  file=$(mktemp "$SHARED/command.XXXXXX")
  printf '%q ' "$@" >"$file"
  echo "$MARK host $file" >&3
  until [[ -s $file.status ]]; do pause; done
  cat "$file.output"
  return "$(<"$file.status")"
}

on_server() { if [[ $SERVER_SIDE == host ]]; then on_host "$@"; else "$@"; fi; }

# Starting modprobe takes long in the guest, even when it has nothing to do.
load_modules() {
  local module
  for module; do
    [[ -e /sys/module/$module/initstate ]] || modprobe "$module"
  done
}

# add_device rxe|siw [INTERFACE [NAME]]
add_device() {
  rdma link add "${3:-r0}" type "$1" netdev "${2:-dummy0}"
  chmod 666 /dev/infiniband/uverbs*
}

# use_setup rxe|siw|host: makes the device r0, and sets SERVER_IP, SCHEME, URL and EXPORT.
# With `host` the daemon runs there, on our own iWARP, and the guest reaches it through siw.
use_setup() {
  if [[ $1 == host ]]; then
    add_device siw eth0
    SERVER_SIDE=host SERVER_IP=$HOST_IP SCHEME=rdma+tcp EXPORT=$SHARED/export STATE=$SHARED/state
  else
    add_device "$1"
    SERVER_SIDE=guest SERVER_IP=$GUEST_IP SCHEME=rdma EXPORT=$WORK/export STATE=$WORK/state
  fi
  URL=$SCHEME://$SERVER_IP:20049
  mkdir -p "$EXPORT" "$STATE"
}

# make_ext4 FOLDER SIZE: mounts a new file system there.
make_ext4() {
  local image
  image=$(mktemp "$WORK/ext4.XXXXXX")
  load_modules loop ext4
  mkfs.ext4 -q -F "$image" "$2" >/dev/null
  mount --mkdir -o loop "$image" "$1"
  rmdir "$1/lost+found"
}

# make_btrfs FOLDER [OPTIONS]: likewise, of 32 MiB.
make_btrfs() {
  local image
  image=$(mktemp "$WORK/btrfs.XXXXXX")
  load_modules loop btrfs
  truncate -s 32M "$image"
  mkfs.btrfs -q --mixed "$image" >/dev/null
  mount --mkdir -t btrfs -o "loop${2:+,$2}" "$image" "$1"
}

# start_daemon ARGUMENT...: runs rdmarpcd on the server's side, after the words of DAEMON_PREFIX,
# and waits until it is ready. Sets DAEMON_PID and DAEMON_LOG.
start_daemon() {
  local folder=$WORK
  if [[ $SERVER_SIDE == host ]]; then folder=$SHARED; fi
  DAEMON_LOG=$folder/daemon.log
  : >"$DAEMON_LOG"
  local admin=(--admin off)
  if [[ " $* " == *' --admin '* ]]; then admin=(); fi
  # shellcheck disable=SC2016 # The inner shell expands it.
  on_server sh -c 'echo $$ >"$0.pid"; exec "$@" >>"$0" 2>&1' "$DAEMON_LOG" \
    "${DAEMON_PREFIX[@]}" rdmarpcd "${admin[@]}" "$@" &
  DAEMON_JOB=$!
  wait_until 60 daemon_is_ready
  DAEMON_PID=$(<"$DAEMON_LOG.pid")
}

daemon_is_ready() {
  kill -0 "$DAEMON_JOB" 2>/dev/null || fail "rdmarpcd has exited"
  local line
  while read -r line; do
    [[ $line != ready ]] || return 0
  done <"$DAEMON_LOG"
  return 1
}

# on_version VERSION COMMAND...: `serve` and `mount_nfs` then go by that version of NFS, not by 3.
on_version() {
  NFS_VERSION=$1
  "${@:2}"
}

# serve [ARGUMENT...]: exports $EXPORT at $URL, with MOUNT on TCP port 2049.
serve() {
  local export=(--export "$EXPORT")
  if [[ $NFS_VERSION != 3 ]]; then export=(--export-with "$EXPORT" insecure_rdma); fi
  start_daemon --listen "$URL" --listen "tcp://$SERVER_IP:2049" --allow 10.0.0.0/8 \
    --state-dir "$STATE" "${export[@]}" "$@"
}

# serve_as root|user [ARGUMENT...]: the user is nobody, who gets $EXPORT in either case.
serve_as() {
  chown -R nobody: "$EXPORT" "$STATE"
  if [[ $1 == user ]]; then DAEMON_PREFIX=("${AS_USER[@]}"); fi
  serve "${@:2}"
}

# stop_daemon [SIGNAL]: unless killed, it must exit with 0.
stop_daemon() {
  local signal=${1:-TERM} status=0
  on_server kill "-$signal" "$DAEMON_PID"
  wait "$DAEMON_JOB" || status=$?
  [[ $status == 0 || $signal == KILL ]] || fail "rdmarpcd exited with status $status"
}

logged() { grep -q "$1" "$DAEMON_LOG"; }

# counter NAME: as the daemon logged it when it exited.
counter() {
  [[ $(<"$DAEMON_LOG") =~ counters:.*\ $1=([0-9]+) ]] || fail "the daemon logged no counter $1"
  echo "${BASH_REMATCH[1]}"
}

# expect_counter NAME LEAST [MOST]
expect_counter() {
  local value
  value=$(counter "$1")
  echo "$1=$value"
  ((value >= $2 && value <= ${3:-value})) || fail "$1 should be from $2 to ${3:-any number}"
}

# resources qp|mr|cq|pd|cm_id: how many all processes hold, on all devices.
resources() {
  local all
  all=$(rdma resource show "$1")
  grep -c -v -e " comm \[" -e "^$" <<<"$all" || true
}

holds_at_least() { (($(resources "$1") >= $2)); }

# mount_nfs FOLDER [OPTIONS [REMOTE_PATH]]
mount_nfs() {
  local options=vers=$NFS_VERSION,proto=rdma,port=20049,retry=0
  if [[ $NFS_VERSION == 3 ]]; then options+=,mountproto=tcp,mountport=2049,nolock; fi
  load_modules rpcrdma "nfsv${NFS_VERSION%.*}"
  mount --mkdir -t nfs "$SERVER_IP:${3:-$EXPORT}" "$1" -o "$options${2:+,$2}"
}

# calls_of FOLDER OPERATION [PREFIX...]: how many the kernel's client has sent for that mount.
calls_of() {
  # shellcheck disable=SC2016 # It is a program of awk.
  "${@:3}" awk -v "folder=$WORK/$1" -v "name=$2:" '$1 == "device" { is_it = $5 == folder }
    is_it && $1 == name { print $2; found = 1 } END { exit !found }' /proc/self/mountstats
}

# has_called FOLDER OPERATION LEAST [PREFIX...]
has_called() { (($(calls_of "$1" "$2" "${@:4}") >= $3)); }

# is_refused FILE: a hang would outlast the timeout, whose status is another.
is_refused() {
  local status=0
  timeout -s KILL 20 dd if="$1" iflag=direct of=/dev/null status=none || status=$?
  ((status <= 1)) || fail "a revoked client hangs"
  ((status == 1))
}

start_rpcbind() {
  mkdir -p /run/rpcbind
  rpcbind
}

# start_kernel_server FOLDER: in the guest, on TCP port 2049 and RDMA port 20049, with rpcbind.
start_kernel_server() {
  load_modules nfsd rpcrdma
  mountpoint -q /proc/fs/nfsd || mount -t nfsd nfsd /proc/fs/nfsd
  : >/var/lib/nfs/etab
  start_rpcbind
  exportfs -i -o rw,insecure,no_root_squash,no_subtree_check,fsid=1 "*:$1"
  rpc.mountd --port 20048
  rpc.nfsd --no-nfs-version 4 4
  echo 'rdma 20049' >/proc/fs/nfsd/portlist
}

# For a check whose threads must run at the same time.
use_both_processors() { echo 1 >/sys/devices/system/cpu/cpu1/online; }

# For a check that leaves what cannot be undone: those after it get a new guest.
discard_guest_afterwards() { touch /run/lab/spent; }

drop_caches() {
  sync
  echo 3 >/proc/sys/vm/drop_caches
}

# shellcheck shell=bash disable=SC2034,SC2154 # nfs-data.sh sets $workload.
# The kernel's client on RDMA, through the gateway, to NFS-Ganesha and to the kernel's server.

# As in docs/gateway.md, but without a grace period, which would only make the checks wait.
start_ganesha() {
  local folder=${EXPORT%/*} address=127.0.0.1
  # On the host, the guest also mounts it directly.
  if [[ $SERVER_SIDE == host ]]; then address=0.0.0.0; fi
  cat >"$folder/ganesha.conf" <<CONF
NFS_CORE_PARAM {
  Bind_Addr = $address; NFS_Port = 12049; MNT_Port = 12048;
  Protocols = 3, 4; Enable_UDP = false; Enable_NLM = false; Enable_RQUOTA = false;
}
NFSV4 { Graceless = true; Only_Numeric_Owners = true; RecoveryRoot = $folder/recovery; }
NFS_KRB5 { Active_krb5 = false; }
EXPORT {
  Export_Id = 1; Path = $EXPORT; Pseudo = $EXPORT;
  Access_Type = RW; Squash = None; SecType = sys; PrivilegedPort = true;
  FSAL { Name = VFS; }
}
CONF
  : >"$folder/ganesha.log"
  on_server ganesha.nfsd -F -f "$folder/ganesha.conf" -L "$folder/ganesha.log" \
    -p "$folder/ganesha.pid" &
  GANESHA_JOB=$!
  wait_until 60 grep -q 'NFS SERVER INITIALIZED' "$folder/ganesha.log"
}

# start_gateway [ARGUMENT...]
start_gateway() {
  start_daemon --listen "$URL" --listen "tcp://$SERVER_IP:2049" --allow 10.0.0.0/8 \
    --forward tcp://127.0.0.1:12049 --route mount tcp://127.0.0.1:12048 --forward-reserved-port "$@"
}

# before_ganesha rxe|siw|host [ARGUMENT...]
before_ganesha() {
  # shellcheck source=tests/lab/checks/nfs-data.sh
  source "$SOURCE/tests/lab/checks/nfs-data.sh"
  use_setup "$1"
  if [[ $SERVER_SIDE == guest ]]; then make_ext4 "$EXPORT" 128M; fi
  # Ganesha does not serve version 3 without rpcbind.
  on_server mkdir -p /run/rpcbind
  on_server rpcbind -f &
  wait_until 30 on_server test -S /run/rpcbind.sock
  start_ganesha
  start_gateway "${@:2}"
}

# mount_version VERSION FOLDER [REMOTE_PATH]
mount_version() {
  if [[ $1 == 3 ]]; then
    mount_nfs "$2" noacl
  else
    load_modules rpcrdma nfsv4
    mount --mkdir -t nfs -o "vers=$1,proto=rdma,port=20049,retry=0" "$SERVER_IP:${3:-$EXPORT}" "$2"
  fi
  grep -q " $WORK/$2 .*vers=$1,.*proto=rdma" /proc/mounts || fail "$2 is not version $1 on RDMA"
}

mount_again() {
  umount mnt
  mount_version "$VERSION" mnt
}

# Ganesha's errors are not all those of a local directory, so it is the measure itself, over TCP.
# The mounts take turns, or NFSv4 would share one connection between them.
like_ganesha_itself() {
  # Over TCP, Linux 6.12 reads version 4.2 with READ_PLUS, and gets wrong data from Ganesha 4.3.
  local options=vers=${VERSION/4.2/4.1},proto=tcp,port=12049
  if [[ $VERSION == 3 ]]; then options+=,mountproto=tcp,mountport=12048,nolock,noacl; fi
  load_modules nfsv3 nfsv4
  mount --mkdir -t nfs -o "$options" "$SERVER_IP:$EXPORT" mnt
  install -d -o nobody -g nogroup mnt/{direct,through}
  "${AS_USER[@]}" "$workload" random mnt/direct "$1" 300 >direct.txt
  umount mnt
  mount_version "$VERSION" mnt
  "${AS_USER[@]}" "$workload" random mnt/through "$1" 300 >through.txt
  diff direct.txt through.txt
  on_host diff -r --no-dereference "$EXPORT"/{direct,through}
  (($(grep -c ': ok' through.txt) > 50)) || fail "too few operations succeeded to show anything"
  rm -r mnt/{direct,through}
}

# For large Reply chunks. One version only, since each removal takes milliseconds.
long_listing() {
  on_host "$workload" populate "$EXPORT/many" 1000 3
  "$workload" delete mnt/many 1000
  rmdir mnt/many
}

# data_through_ganesha VERSION SEED
data_through_ganesha() {
  VERSION=$1
  before_ganesha host
  like_ganesha_itself "$2"
  verify_fio mount_version "$VERSION" mnt
  "$workload" lengths mnt "$EXPORT" 3700 4100
  verify_tree mount_again
  if [[ $VERSION == 3 ]]; then long_listing; fi
  umount mnt
  stop_daemon
  expect_counter read_chunks 100
  expect_counter write_chunks 100
  if [[ $VERSION == 3 ]]; then expect_counter reply_chunks 1; fi
  expect_counter rdma_errors 0 0
  expect_counter connection_faults 0 0
}

# Each minor version is a client of its own to the server, and a file system of its own here.
locks_exclude() {
  local held status=0
  mount_version 4.1 first
  mount_version 4.2 second
  exec {held}>first/lock
  flock -n "$held"
  flock -n -E 75 second/lock true || status=$?
  ((status == 75)) || fail "the second client's flock ended with $status, not with a conflict"
  exec {held}>&-
  flock -n second/lock true
}

size_reaches() { (($(stat -c %s "$1" 2>/dev/null || echo 0) >= $2)); }

# In three parts, of which the last two wait for a gate each.
feed() {
  head -c 4M original
  wait_until 120 test -e gate1
  dd if=original bs=4M skip=1 count=1 status=none
  wait_until 120 test -e gate2
  tail -c 4M original
}

both_copies_are_pending() {
  rdmarpcctl --json calls --limit 1000 | jq -e '[.calls[] | select(.waiting_for == "the handler") |
    .procedure] | any(. == "WRITE" or . == "COMMIT") and any(. == "COMPOUND")' >/dev/null
}

# freeze_in_part 1|2: stops Ganesha once it has some of that part, and lets the next one follow.
freeze_in_part() {
  local version
  for version in 3 4.1; do
    wait_until 60 size_reaches "$EXPORT/copy$version" $((($1 - 1) << 22 | 65536))
  done
  kill -STOP "$(<"$WORK/ganesha.pid")"
  touch "gate$1"
  wait_until 30 both_copies_are_pending
}

# Each kill loses calls of both copies. That on version 3 is buffered, so its writes are unstable.
restarts() {
  local version ratio buffered direct
  head -c 12M /dev/urandom >original
  mount_version 3 mnt3
  mount_version 4.1 mnt4.1
  ratio=$(</proc/sys/vm/dirty_background_ratio)
  echo 1000000 >/proc/sys/vm/dirty_background_bytes
  feed | dd of=mnt3/copy3 bs=64k conv=fsync status=none &
  buffered=$!
  feed | dd of=mnt4.1/copy4.1 bs=256k iflag=fullblock oflag=direct conv=fsync status=none &
  direct=$!

  freeze_in_part 1
  stop_daemon KILL
  kill -CONT "$(<"$WORK/ganesha.pid")"
  start_gateway --admin auto

  freeze_in_part 2
  rdmarpcctl --json routes | jq -e 'all(.upstreams[]; .failures == 0)'
  kill -KILL "$(<"$WORK/ganesha.pid")"
  wait "$GANESHA_JOB" || true
  echo "$ratio" >/proc/sys/vm/dirty_background_ratio
  start_ganesha

  wait "$buffered"
  wait "$direct"
  for version in 3 4.1; do
    cmp original "$EXPORT/copy$version"
    dd if="mnt$version/copy$version" bs=1M iflag=direct status=none | cmp original
  done
  # The close of an idle connection is no failure.
  rdmarpcctl --json routes | jq -e 'any(.upstreams[]; .failures >= 2)'
}

locks_and_restarts() {
  before_ganesha rxe --admin auto
  locks_exclude
  umount first second
  restarts
}

has_delegation() { grep -q 'type: deleg' /proc/fs/nfsd/clients/*/states; }
has_no_delegation() { ! has_delegation; }
reading_is_delegated() { [[ $(<mnt/file) == first ]] && has_delegation; }

delegation_is_recalled() {
  use_setup siw
  make_ext4 "$EXPORT" 16M
  echo first >"$EXPORT/file"
  modprobe nfsd
  mountpoint -q /proc/fs/nfsd || mount -t nfsd nfsd /proc/fs/nfsd
  : >/var/lib/nfs/etab
  start_rpcbind
  exportfs -i -o rw,secure,no_root_squash,no_subtree_check,fsid=0 "127.0.0.1:$EXPORT"
  rpc.mountd
  rpc.nfsd --port 12049 --grace-time 10 --nfs-version 4 --nfs-version 4.1 4
  # No delegation is granted during either grace period.
  echo Y >/proc/fs/nfsd/v4_end_grace
  echo Y >/proc/fs/lockd/nlm_end_grace
  start_gateway
  mount_version 4.1 mnt /
  wait_until 30 reading_is_delegated
  # This waits until the delegation is back, or for the 45 s after which the server takes it.
  timeout 20 tee -a "$EXPORT/file" <<<second
  wait_until 10 has_no_delegation
  grep -E '^\s*DELEGRETURN: [1-9]' /proc/self/mountstats
  [[ $(<mnt/file) == $'first\nsecond' ]]
  umount mnt
  stop_daemon
  expect_counter calls_sent 1
  expect_counter replies_received "$(counter calls_sent)" "$(counter calls_sent)"
}

check gateway-ganesha-3 240 data_through_ganesha 3 3
long_check gateway-ganesha-4.1 240 data_through_ganesha 4.1 4
check gateway-ganesha-4.2 240 data_through_ganesha 4.2 5
check gateway-locks-restarts 240 locks_and_restarts
check gateway-delegation 90 delegation_is_recalled

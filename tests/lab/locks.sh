# shellcheck shell=bash disable=SC2034
# Two clients with lock managers of their own, and processes that take locks when told to.

# start_statd NAME: rpcbind and rpc.statd for the guest, or after ON_SECOND for the second client.
start_statd() {
  local folder=$WORK/statd-$1
  mkdir -p "$folder"/{sm,sm.bak}
  "${@:2}" mkdir -p /run/rpcbind
  "${@:2}" rpcinfo -T tcp 127.0.0.1 rpcbind 4 &>/dev/null || "${@:2}" rpcbind
  "${@:2}" rpc.statd --no-notify --state-directory-path "$folder"
  wait_until 30 "${@:2}" rpcinfo -T udp 127.0.0.1 status 1 &>/dev/null
}

# add_second_client [VERSION]: makes a second client, in namespaces, with the interface `second`. It
# reaches the server's side from SECOND_IP. The words of ON_SECOND run a command there.
# shellcheck disable=SC2120 # The version is optional.
add_second_client() {
  SECOND_VERSION=${1:-$NFS_VERSION}
  load_modules "nfsv${SECOND_VERSION%.*}" macvlan veth
  # shellcheck disable=SC2016 # The inner shell expands it.
  unshare --net --mount --uts sh -ec 'echo second >/proc/sys/kernel/hostname
    mount --mkdir --rbind /run/lab /mnt/lab; mount -t tmpfs tmpfs /run
    mount --mkdir --rbind /mnt/lab /run/lab; touch "$0"; exec sleep infinity' "$WORK/second-is-up" &
  local pid=$! commands
  wait_until 30 test -e "$WORK/second-is-up"
  ON_SECOND=(nsenter --target "$pid" --net --mount --uts "--wdns=$WORK")
  if [[ $SERVER_SIDE == host ]]; then
    SECOND_IP=10.77.0.3
    ip link add link eth0 name second netns "$pid" type macvlan
    commands='address add fd77::3/64 dev second nodad'
  else
    SECOND_IP=10.89.0.2
    ip link add first up type veth peer name second netns "$pid"
    ip address add 10.89.0.1/24 dev first
    commands='route add default via 10.89.0.1'
  fi
  printf '%s\n' 'link set lo up' 'link set second up' "address add $SECOND_IP/24 dev second" \
    "$commands" | "${ON_SECOND[@]}" ip -batch -
  if [[ $SECOND_VERSION == 3 ]]; then start_statd second "${ON_SECOND[@]}"; fi
}

# mount_both [ADDRESS]: $EXPORT as `first` over RDMA, and for the second client as `second` over TCP.
# shellcheck disable=SC2120 # The address is optional.
mount_both() {
  load_modules rpcrdma "nfsv${NFS_VERSION%.*}"
  mkdir -p first second
  "${ON_SECOND[@]}" mount -t nfs -o "vers=$SECOND_VERSION" "${1:-$SERVER_IP}:$EXPORT" second
  mount -t nfs -o "vers=$NFS_VERSION,rdma" "$SERVER_IP:$EXPORT" first
}

unmount_both() {
  stop_lockers
  umount first
  "${ON_SECOND[@]}" umount second
}

# Whether the portmapper on the server's side sends clients to this port for their locks.
lock_manager_is_on() {
  rpcinfo -p "$SERVER_IP" | grep -qE "^ *100021 +4 +tcp +$1 "
}

declare -gA LOCKER_IN=() LOCKER_OUT=() LOCKER_PID=()

# start_locker NAME FILE r|rw [PREFIX...]: see tests/programs/nlm/locker.cc.
start_locker() {
  local in out pid
  rm -f "$WORK/$1".{in,out}
  mkfifo -m 666 "$WORK/$1".{in,out}
  exec {in}<>"$WORK/$1.in" {out}<>"$WORK/$1.out"
  "${@:4}" "$BUILD/tests/programs/nlm/locker" "$2" "$3" <&"$in" >&"$out" &
  read -rt 60 -u "$out" pid || fail "the locker $1 did not start"
  LOCKER_IN[$1]=$in LOCKER_OUT[$1]=$out LOCKER_PID[$1]=$pid
}

# stop_lockers [NAME...]: by default all.
# shellcheck disable=SC2120 # The names are optional.
stop_lockers() {
  local name
  (($# > 0)) || set -- "${!LOCKER_PID[@]}"
  for name; do
    tell "$name" exit
    wait "${LOCKER_PID[$name]}"
    unset "LOCKER_PID[$name]"
  done
}

# tell NAME WORD...
tell() { echo "${*:2}" >&"${LOCKER_IN[$1]}"; }

# hear NAME [SECONDS]: its next answer, or `nothing`. The default is less than the 30 seconds after
# which Linux asks again by itself, so a lock that was waited for has come by a callback.
hear() {
  local line
  read -rt "${2:-20}" -u "${LOCKER_OUT[$1]}" line || line=nothing
  echo "$line"
}

# ask NAME WORD...
ask() {
  tell "$@"
  hear "$1"
}

# expect_answer ANSWER COMMAND...
expect_answer() {
  local answer
  answer=$("${@:2}")
  echo "${*:2}: $answer"
  [[ $answer == "$1" ]] || fail "that should have been '$1'"
}

# The second client says what it would after a reboot. Its processes run on, unknown to the server.
announce_reboot_of_second() {
  "${ON_SECOND[@]}" sm-notify -f -d -m 1 -P "$WORK/statd-second" &>>"$WORK/sm-notify.log"
}

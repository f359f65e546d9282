#!/bin/bash
# rdmarpc doctor, with each step made to fail. It tries default ports, so all of this runs in a
# network namespace of its own. tests/lab/checks/doctor.sh has what needs a device.
if [[ ${RDMARPC_TEST_NAMESPACE-} != "$$" ]]; then
  private=(unshare --map-root-user --net --mount)
  if ! "${private[@]}" true; then
    echo '1..0 # SKIP it needs a network namespace'
    exit
  fi
  RDMARPC_TEST_NAMESPACE=$$ exec "${private[@]}" "$0" "$@"
fi
# shellcheck source=tests/cmd/lib.sh
. "$(dirname "$0")/lib.sh"
ip link set lo up || exit
# The machine's own devices and rpcbind are hidden.
for folder in /sys/class/infiniband /sys/class/infiniband_verbs /dev/infiniband /run; do
  if [[ -d $folder ]]; then mount -t tmpfs none "$folder" || exit; fi
done

# finds VERDICT STEP CAUSE [FIX]
finds() {
  grep -A 1 -E "^$1 +$2 +.*($3)" out >finding || die "no '$1 $2' with /$3/: $(cat out)"
  if (($# == 4)); then has finding "^ +fix: .*($4)"; fi
}

# fails_at STEP CAUSE FIX ARGUMENT...: that step is the last, and is named on standard error.
fails_at() {
  expect 1 rdmarpc doctor "${@:4}"
  finds FAIL "$1" "$2" "$3"
  same "$(tail -n 2 out)" "$(cat finding)"
  same "$(wc -l <err)" 1
  has err "^rdmarpc: $1 failed: .*($2).*; .*($3)"
}

steps() {
  awk '/^[a-zA-Z]/ { printf "%s%s:%s", comma, $1, $2; comma = "," }' out
}

# Sets $at to the URL of the share, and $mount to the option that finds MOUNT.
serve_for_doctor() {
  serve_share "$@"
  at=${urls[0]}$share
  mount=--mount-port=${urls[1]##*:}
}

test_a_machine_without_a_device() {
  expect 1 rdmarpc doctor
  finds FAIL device 'no RDMA device' 'rdma link add.*rdma\+tcp://'
  finds warn rpcbind 'not running' 'systemctl start rpcbind.*locks need'
  finds ok 'round trip' 'rdma\+tcp://127.0.0.1: 256 KiB there and back'
  has err '^rdmarpc: device failed: '
}

test_memlock() {
  expect 1 prlimit --memlock=65536 rdmarpc doctor
  finds FAIL memlock 'is 64 KiB.*needs [0-9]+ KiB' 'ulimit -l'
  expect 1 prlimit --memlock=$((4 << 20)) rdmarpc doctor
  finds warn memlock 'is 4 MiB.*in place of 256 MiB' 'LimitMEMLOCK'
}

test_something_else_on_the_port_of_rpcbind() {
  start_daemon --listen tcp://127.0.0.1:111
  expect 1 rdmarpc doctor
  finds FAIL rpcbind 'does not have this program' 'ss -tlnp'
  kill -STOP "$daemon"
  expect 1 rdmarpc doctor --timeout 300ms
  kill -CONT "$daemon"
  finds FAIL rpcbind 'timed out' 'restart rpcbind'
}

test_a_round_trip_without_a_network() {
  expect 1 unshare --net rdmarpc doctor
  finds FAIL 'round trip' 'rdma\+tcp://127.0.0.1: cannot' .
}

test_a_healthy_server() {
  serve_for_doctor
  mkdir share/dir
  echo small >share/dir/small
  head -c 2000000 /dev/zero >share/dir/large
  for url in "${urls[@]}"; do
    expect 0 rdmarpc doctor "$mount" "$url$share/dir"
    same "$(steps)" ok:MOUNT,ok:connect,ok:GETATTR,ok:LOOKUP,ok:READ,warn:locks,ok:NFSv4
    finds ok READ '1 MiB of large'
    finds ok NFSv4 "vers=4.2 finds $share/dir,"
    same "$(cat err)" ''
  done
  expect 0 rdmarpc doctor "$mount" "$at/dir/small"
  finds warn READ 'only 6 B' '1 MiB or more'
  expect 0 rdmarpc doctor "$mount" "${urls[0]}"
  finds ok MOUNT "$share"
  finds warn READ 'not tried' 'readable file'
}

test_locks() {
  serve_for_doctor
  expect 0 rdmarpc doctor "$mount" "$at"
  finds warn locks 'would hang, since rpcbind does not answer.*refused' 'rdmarpcctl locks'
  stop_daemon TERM
  serve_for_doctor --rpcbind
  expect 0 rdmarpc doctor "$at"
  finds ok MOUNT "${urls[1]}"
  finds ok locks "${urls[1]} answers NLM version 4"
}

test_mount_is_found_without_rpcbind() {
  serve_for_doctor
  expect 0 rdmarpc doctor "$at"
  finds warn MOUNT 'not found on TCP' 'tcp:// listener'
  stop_daemon TERM
  serve_for_doctor --listen tcp://127.0.0.1:2049
  expect 0 rdmarpc doctor "$at"
  finds warn MOUNT 'rpcbind.*refused' 'mountport=2049'
}

test_mount_fails() {
  fails_at MOUNT '2049.*refused.*20049.*refused.*rpcbind' 'server runs' rdma+tcp://127.0.0.1/srv
  mkdir closed
  serve_for_doctor --export-with "$PWD/closed" allow=192.0.2.1
  fails_at MOUNT 'no export holds' "$share" "$mount" "${urls[0]}/elsewhere"
  fails_at MOUNT 'refuses' 'allow this address$' "$mount" "${urls[0]}$PWD/closed"
  kill -STOP "$daemon"
  fails_at MOUNT 'timed out' 'firewall' --timeout 200ms "$mount" "$at"
  kill -CONT "$daemon"
}

has_own_network() {
  [[ $(readlink "/proc/$1/ns/net") != "$(readlink /proc/self/ns/net)" ]]
}

# Gives this host 192.0.2.1, and sets the array $afar to a prefix for commands on 192.0.2.2.
add_another_host() {
  unshare --net sleep 300 &
  wait_until has_own_network $!
  afar=(nsenter --target $! --net)
  ip link add near type veth peer name far netns $!
  ip address add 192.0.2.1/24 dev near
  ip link set near up
  "${afar[@]}" sh -c 'ip address add 192.0.2.2/24 dev far && ip link set far up'
}

test_a_secure_export() {
  add_another_host
  host=192.0.2.1
  mkdir closed
  serve_for_doctor --allow 192.0.2.2 --export-with "$PWD/closed" secure,no_root_squash
  head -c 100000 /dev/zero >closed/file
  for url in "${urls[@]}"; do
    expect 0 "${afar[@]}" rdmarpc doctor "$mount" "$url$PWD/closed"
    [[ $url == rdma* ]] && version_4=warn || version_4=ok
    same "$(steps)" "ok:MOUNT,ok:connect,ok:GETATTR,ok:READ,warn:locks,$version_4:NFSv4"
    expect 0 "${afar[@]}" rdmarpc get "$url$PWD/closed/file" copy
  done
  expect 0 "${afar[@]}" rdmarpc doctor --source 192.0.2.2 "$mount" "${urls[1]}$PWD/closed"

  unprivileged=("${afar[@]}" setpriv --bounding-set -net_bind_service --inh-caps -net_bind_service)
  expect 0 "${unprivileged[@]}" rdmarpc doctor "$mount" "${urls[1]}$share"
  expect 1 "${unprivileged[@]}" rdmarpc doctor "$mount" "${urls[0]}$PWD/closed"
  same "$(steps)" warn:MOUNT,ok:connect,FAIL:GETATTR
  finds warn MOUNT 'refuses.*not reserved' 'as root'
  lacks out insecure
  expect 1 "${unprivileged[@]}" rdmarpc doctor "$mount" "rdma+tcp://$host$PWD/closed"
  has err '^rdmarpc: connect failed: .*refused'
  for url in "${urls[@]}"; do
    refuses 1 'reserved port' 'as root' "${unprivileged[@]}" rdmarpc ls "$url$PWD/closed"
  done
}

# This namespace's root is an ordinary user to the daemon, so its exports are not secure by default.
test_version_4_over_rdma_is_let_in_where_the_mount_lines_say() {
  add_another_host
  host=192.0.2.1
  exports=()
  for options in rw secure secure,all_squash all_squash insecure secure,insecure_rdma; do
    mkdir "$options"
    exports+=(--export-with "$PWD/$options" "$options")
  done
  mkdir secure/inner
  serve_for_doctor --allow 192.0.2.2 "${exports[@]}" --export-with "$PWD/secure/inner" insecure
  for path in all_squash insecure secure,insecure_rdma; do
    expect 0 "${afar[@]}" rdmarpc doctor "$mount" "${urls[0]}$PWD/$path"
    finds ok NFSv4 vers=4.2
    has daemon.out "vers=4.2,proto=rdma.*$PWD/$path /mnt"
  done
  lacks daemon.err refused
  for path in rw secure secure,all_squash secure/inner; do
    expect 0 "${afar[@]}" rdmarpc doctor "$mount" "${urls[0]}$PWD/$path"
    finds warn NFSv4 'refused over RDMA' "vers=3.*'insecure_rdma'"
    lacks daemon.out "vers=4.2,proto=rdma.*$PWD/$path /mnt"
    has daemon.out "not version 4, .* export $PWD/${path%/inner} with insecure_rdma\$"
    expect 0 "${afar[@]}" rdmarpc doctor "$mount" "${urls[1]}$PWD/$path"
    finds ok NFSv4 vers=4.2
  done
  has daemon.err "refused a call from 192.0.2.2.* to $PWD/rw: .*'insecure_rdma'"
}

test_version_4_is_elsewhere_or_not_served() {
  serve_for_doctor --export-with "$PWD" fsid=0
  has daemon.out 'vers=4.2.* 127.0.0.1:/share /mnt$'
  expect 0 rdmarpc doctor "$mount" "$at"
  finds warn NFSv4 "it has no $share" fsid=0

  # The second daemon cannot have the first one's records.
  first=$daemon
  serve_for_doctor
  has daemon.out '^not serving NFS version 4: another server uses'
  expect 0 rdmarpc doctor "$mount" "$at"
  finds warn NFSv4 'does not serve 4.1 or 4.2' 'rdmarpcctl clients'
  kill "$first"
  ends_with 0 "$first"
  stop_daemon TERM

  start_daemon --listen tcp://127.0.0.1:7000
  only_version_3=$daemon
  serve_for_doctor --route nfs/4 tcp://127.0.0.1:7000
  expect 0 rdmarpc doctor "$mount" "$at"
  finds ok NFSv4 'mounts use version 3'
  daemon=$only_version_3 stop_daemon TERM
}

# Starts a second server, which exports nothing, at $other.
serve_another() {
  mkdir another
  (cd another && exec rdmarpcd --admin off --no-rpcbind --state-dir state --shards 1 \
    --listen rdma+tcp://127.0.0.1:7000 >out 2>&1) &
  another=$!
  other=rdma+tcp://127.0.0.1:7000
  wait_until grep -qsx ready another/out
}

test_connect_fails() {
  serve_for_doctor
  fails_at connect 'refused' 'rdma=y' "$mount" "rdma+tcp://127.0.0.1$share"
  same "$(steps)" ok:MOUNT,FAIL:connect
  fails_at connect 'no RDMA device' 'rdma\+tcp://' "$mount" "rdma://127.0.0.1$share"
  serve_another
  kill -STOP "$another"
  fails_at connect 'no answer|time' . --timeout 1s "$mount" "$other$share"
}

test_getattr_and_lookup_fail() {
  serve_for_doctor
  serve_another
  fails_at GETATTR 'Stale|does not have' 'same server' "$mount" "$other$share"
  fails_at LOOKUP 'No such file' 'rdmarpc ls' "$mount" "$at/missing"
}

test_only_a_read_is_reported_as_one() {
  serve_for_doctor
  # FSINFO and READDIRPLUS.
  for lost in 19:GETATTR 17:READDIR; do
    python3 "$source_root/tests/cmd/deaf_relay.py" 7001 "${urls[1]##*:}" "${lost%:*}" >"$lost" &
    wait_until grep -qsx ready "$lost"
    fails_at "${lost#*:}" 'timed out' 'stuck' --timeout 1s "$mount" "tcp://127.0.0.1:7001$share"
    lacks out MTU
    ends_with 0 $!
  done
}

test_read_fails() {
  launcher=(env "LD_PRELOAD=$build/tests/cmd/libbad_reads.so")
  serve_for_doctor
  echo FAIL >share/broken
  echo HANG >share/hung
  fails_at READ 'Input/output error' 'disk' "$mount" "$at/broken"
  fails_at READ 'timed out' 'MTU' --timeout 1s "$mount" "$at/hung"
  same "$(steps)" ok:MOUNT,ok:connect,ok:GETATTR,ok:LOOKUP,FAIL:READ
  stop_daemon KILL 137
}

test_a_resolver_that_never_returns() {
  mkfifo hosts
  echo 'hosts: files' >nsswitch.conf
  expect 1 unshare --mount sh -ec 'mount --bind hosts /etc/hosts
    mount --bind nsswitch.conf /etc/nsswitch.conf
    if [ -d /run/nscd ]; then mount -t tmpfs none /run/nscd; fi
    exec rdmarpc doctor --timeout 10ms tcp://server.invalid/srv'
  finds FAIL MOUNT 'still not over' 'name server'
  has err '^rdmarpc: MOUNT failed: '
}

test_wrong_usage() {
  refuses 2 'no scheme' 'SCHEME://HOST' rdmarpc doctor 127.0.0.1:/srv
  refuses 2 'udp' 'rdma\+tcp' rdmarpc doctor udp://127.0.0.1/srv
  refuses 2 '--mount-port' 'URL/PATH' rdmarpc doctor --mount-port 2049
  refuses 2 'credits' '4096' rdmarpc doctor --credits 0
}

test_the_command_does_not_link_grpc() {
  ldd "$(command -v rdmarpc)" >libraries
  has libraries libibverbs
  lacks libraries 'grpc|protobuf'
}

run_tests

#!/bin/bash
# rdmarpcd from start to exit.
# shellcheck source=tests/cmd/lib.sh
. "$(dirname "$0")/lib.sh"

counter() {
  grep -a 'counters: ' daemon.err | grep -oE " $1=[0-9]+" | cut -d = -f 2
}

test_it_prints_listeners_and_mounts_and_then_ready() {
  serve_share
  has daemon.out '^listening on rdma\+tcp://127.0.0.1:[1-9][0-9]*$'
  has daemon.out '^listening on tcp://127.0.0.1:[1-9][0-9]*$'
  for options in "proto=rdma,port=${urls[0]##*:}" "proto=tcp,port=${urls[1]##*:}"; do
    has daemon.out "^ *mount -t nfs -o vers=4.2,$options 127.0.0.1:$share /mnt\$"
    has daemon.out "^ *127.0.0.1:$share /mnt nfs vers=4.2,$options 0 0\$"
  done
  same "$(tail -n 1 daemon.out)" ready
}

test_without_version_4_a_mount_line_needs_the_lock_manager() {
  forwarded=(--route nfs/4 tcp://127.0.0.1:1)
  serve_share "${forwarded[@]}"
  has daemon.out '^not serving NFS version 4: it is forwarded'
  has daemon.out "at 127.0.0.1:${urls[0]##*:}, no mount line, since locks .*: .*--no-rpcbind\$"
  lacks daemon.out "$share /mnt"
  stop_daemon TERM

  on_a_host_of_its_own
  serve_share --rpcbind "${forwarded[@]}"
  options="vers=3,proto=rdma,port=${urls[0]##*:},mountproto=tcp,mountport=${urls[1]##*:}"
  has daemon.out "^ *mount -t nfs -o $options 127.0.0.1:$share /mnt\$"
  has daemon.out "^ *127.0.0.1:$share /mnt nfs $options 0 0\$"
}

test_default_listeners() {
  launcher=(unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' sh)
  "${launcher[@]}" true || skip "it needs a network namespace"
  start_daemon
  same "${urls[*]}" 'rdma+tcp://127.0.0.1:20049 tcp://127.0.0.1:2049'
  expect 0 nsenter --target "$daemon" --user --net --preserve-credentials \
    rdmarpc ping rdma+tcp://127.0.0.1 tcp://127.0.0.1
}

test_default_listeners_are_where_the_allowed_networks_are() {
  launcher=(unshare --map-root-user --net --mount sh -ec 'ip link set lo up
    mount -t tmpfs none /run
    ip link add one type veth peer name two
    ip address add 192.0.2.1/24 dev one && ip address add 198.51.100.1/24 dev two
    ip link set one up && ip link set two up
    ip route add 203.0.113.0/24 via 198.51.100.2
    exec "$@"' sh)
  "${launcher[@]}" true || skip "it needs a network namespace"
  mkdir share
  start_daemon --export share --allow 192.0.2.0/24 --rpcbind
  same "${urls[*]}" 'tcp://192.0.2.1:2049'
  has daemon.out "mount -t nfs .*proto=tcp.* 192.0.2.1:$PWD/share /mnt"
  expect 0 nsenter --target "$daemon" --user --net --preserve-credentials \
    rdmarpc ls "tcp://192.0.2.1$PWD/share"
  stop_daemon TERM

  start_daemon --export-with share allow=203.0.113.7 --allow 127.0.0.1 --rpcbind
  same "${urls[*]/:[0-9]*/}" 'rdma+tcp://127.0.0.1 tcp://127.0.0.1 tcp://198.51.100.1'
  lacks daemon.out 'mount .* 127.0.0.1:'

  refuses 2 'no address in 10.0.0.0/24' --listen "${launcher[@]}" rdmarpcd --check --allow 10.0.0.0/24
}

test_settings_that_serve_nobody_are_refused() {
  mkdir share
  check=(rdmarpcd --check --state-dir state)
  refuses 2 'nobody could connect' --allow "${check[@]}" --listen tcp://127.0.0.1 --allow 192.0.2.0/24
  refuses 2 'nobody could connect' --allow "${check[@]}" --listen tcp://192.0.2.1
  refuses 2 'nobody could connect' --allow rdmarpcd --admin off --listen tcp://127.0.0.1:0 \
    --allow 192.0.2.0/24
  refuses 2 'nobody could connect' --allow "${check[@]}" --listen tcp://0.0.0.0 --allow 2001:db8::/32
  refuses 2 'nobody could mount' listen "${check[@]}" --listen tcp://127.0.0.1 \
    --export-with share allow=192.0.2.0/24
  refuses 2 'nobody could mount' tcp:// "${check[@]}" --listen rdma://192.0.2.1 \
    --export-with share secure,allow=192.0.2.0/24
  expect 0 "${check[@]}" --listen rdma://192.0.2.1 \
    --export-with share secure,insecure_rdma,allow=192.0.2.0/24
}

test_signals_stop_it_and_it_logs_its_counters() {
  for signal in TERM INT; do
    serve
    expect 0 rdmarpc ping --count 7 "${urls[@]}"
    stop_daemon "$signal"
    has daemon.err "stopping on SIG$signal"
    has daemon.err 'counters:( [a-z_.0-9]+=[0-9]+)+$'
    same "$(counter calls)" 14
  done
}

test_it_stops_under_load() {
  serve --log-level debug
  rdmarpc bench "${urls[0]}" --op write --depth 4 --seconds 60 --json >out 2>err &
  bench=$!
  wait_until grep -q 'connect' daemon.err
  stop_daemon TERM
  ends_with 1 "$bench"
  same "$(wc -l <err)" 1
}

# Leaves a handler waiting for ever in a flush.
hang_a_handler() {
  launcher=(env "LD_PRELOAD=$build/tests/cmd/libhung_disk.so")
  serve_share "$@"
  touch hang
  echo data >file
  rdmarpc put file "${urls[0]}$share" &
  wait_until test -e hung
}

test_it_exits_although_a_disk_hangs() {
  hang_a_handler --shutdown-timeout 100ms
  stop_daemon TERM 1
  has daemon.err 'counters: '
  has daemon.err 'a thread still waits'
}

signal_again() {
  ! kill -TERM "$1" 2>/dev/null
}

test_a_second_signal_does_not_wait() {
  hang_a_handler --shutdown-timeout 1h
  pid=$daemon daemon=
  wait_until signal_again "$pid"
  ends_with 1 "$pid"
  has daemon.err 'signalled again'
}

test_it_raises_its_soft_limits() {
  launcher=(prlimit --nofile=64:900 --memlock=0:65536)
  serve
  has "/proc/$daemon/limits" 'open files +900 +900 '
  has "/proc/$daemon/limits" 'locked memory +65536 +65536 '
}

test_it_outlives_sigpipe_and_its_file_size_limit() {
  launcher=(prlimit --fsize=100000)
  serve_share
  kill -PIPE "$daemon"
  head -c 200000 /dev/zero >file
  refuses 1 'file' 'too large' rdmarpc put file "${urls[0]}$share"
  expect 0 rdmarpc ping "${urls[@]}"
}

test_check_changes_nothing() {
  mkdir share
  expect 0 rdmarpcd --check --export share --allow ::1 --state-dir state
  same "$(cat out)" ok
  [[ ! -e state ]]
}

test_allow_replaces_loopback() {
  serve --allow 127.0.0.2
  for url in "${urls[@]}"; do
    expect 0 rdmarpc ping --source 127.0.0.2 "$url"
    expect 1 rdmarpc ping --source 127.0.0.1 "$url"
  done
}

test_each_export_has_its_own_options() {
  odd="$PWD/a,ro:b c"
  mkdir -m 777 plain "$odd"
  echo data | tee file >"$odd/old"
  serve --allow 127.0.0.1 --export plain --export-with "$odd" ro,allow=127.0.0.2
  for url in "${urls[@]}"; do
    expect 0 rdmarpc put --source 127.0.0.1 file "$url$PWD/plain"
    expect 0 rdmarpc ls --source 127.0.0.2 "$url$odd"
    same "$(cat out)" old
    refuses 1 'file' '[Rr]ead-only' rdmarpc put --source 127.0.0.2 file "$url$odd"
    refuses 1 'plain' 'denied|allow' rdmarpc ls --source 127.0.0.2 "$url$PWD/plain"
    refuses 1 'a,ro' 'denied|allow' rdmarpc ls --source 127.0.0.1 "$url$odd"
  done
}

run_tests

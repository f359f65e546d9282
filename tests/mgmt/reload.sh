#!/bin/bash
# Reloads and changes that meet eager clients, lost disks, a shutdown and rpcbind.
# shellcheck source=tests/mgmt/lib.sh
. "$(dirname "$0")/lib.sh"

# knock SOURCE URL: keeps connecting and calling NULL until the file "stop" exists. It makes the
# file "knocking" at its first try, and "served" if it gets a reply.
knock() {
  /usr/bin/python3 -c '
import os, socket, struct, sys, time
host, port = sys.argv[2].removeprefix("tcp://").split(":")
call = struct.pack(">11I", 0x80000028, 1, 0, 2, 100003, 3, 0, 0, 0, 0, 0)
open("knocking", "w").close()
deadline = time.monotonic() + 60
while not os.path.exists("stop") and time.monotonic() < deadline:
    try:
        with socket.create_connection((host, int(port)), 10, (sys.argv[1], 0)) as peer:
            peer.sendall(call)
            if peer.recv(4):
                open("served", "w").close()
    except OSError:
        time.sleep(0.0005)' "$@" &
  knocker=$!
  wait_until test -e knocking
}

# listen_slowly LAST FIRST...: the key, with enough before the last for a client to get in.
listen_slowly() {
  echo "listen = [$(printf '"%s", ' "${@:2}" && printf '"tcp://127.0.0.1:0", %.0s' {1..200})\"$1\"]"
}

# While these ports are closed, no other test can take them, and no client can connect to itself.
lone_ports=${free_ports//127.0.0.1/127.0.0.77}

test_a_new_listener_serves_only_under_the_new_rules() {
  write "$lone_ports" 'allow = "127.0.0.1"'
  start
  write "$(listen_slowly tcp://127.0.0.1:0 "${urls[1]}")" 'allow = "127.0.0.1"'
  ctl drain
  knock 127.0.0.2 "${urls[1]}"
  for _ in {1..10}; do
    ctl drain
    ctl allow add 127.0.0.2
    ctl config reload
  done
  [[ ! -e served ]]
  ctl allow add 127.0.0.2
  wait_until test -e served
  touch stop
}

test_a_failed_reload_lets_nobody_in() {
  write "$lone_ports"
  start --metrics 127.0.0.1:0
  taken=$(sed -n 's|^metrics on http\(.*\)/metrics|tcp\1|p' daemon.out)
  ctl drain
  write "$(listen_slowly "$taken" "${urls[@]}")"
  knock 127.0.0.1 "${urls[1]}"
  until [[ -e stop ]]; do
    ! rdmarpc ping "${urls[0]}" &>/dev/null || touch served
  done &
  pinger=$!
  for _ in {1..10}; do
    refuses 1 "$taken" 'in use' rdmarpcctl config reload
  done
  holds '.state == "not listening" and .connections == 0' status
  touch stop
  ends_with 0 "$knocker"
  ends_with 0 "$pinger"
  [[ ! -e served ]]
  has daemon.err 'admin: the reload failed'
}

test_a_reload_follows_the_path_of_an_export() {
  mkdir a r1 r2
  touch a/private r2/second
  ln -s r1 current
  write "$free_ports" 'allow = "127.0.0.1"' 'export = ["a", "current"]' "$unsquashed_key"
  start
  expect 0 rdmarpc ls "${urls[0]}$PWD/a"
  has out private
  mv a a.private
  mkdir a
  ln -sfn r2 current
  ctl config reload
  same "$(cat out)" 'changed: export'
  expect 0 rdmarpc ls "${urls[0]}$PWD/a"
  lacks out private
  expect 0 rdmarpc ls "${urls[0]}$PWD/current"
  has out second
  ctl config reload
  same "$(cat out)" 'nothing changed'
}

test_a_lost_or_hung_export_does_not_keep_a_host_allowed() {
  launcher=(env "LD_PRELOAD=$build/tests/cmd/libhung_disk.so")
  mkdir lost stuck
  write "$free_ports" 'export = ["lost", "stuck"]' 'allow = ["127.0.0.1", "127.0.0.2"]'
  start
  rmdir lost
  touch hang
  write "$free_ports" 'export = ["lost", "stuck"]' 'allow = "127.0.0.1"'
  ctl config reload
  holds '.networks == ["127.0.0.1/32"]' allow
  wait_until grep -q 'no directory is found at .*/lost' daemon.err
  wait_until grep -q 'stuck does not answer' daemon.err
}

test_a_hung_reload_holds_up_neither_changes_nor_stopping() {
  launcher=(env "LD_PRELOAD=$build/tests/cmd/libhung_disk.so")
  mkdir stuck
  write "$free_ports" 'allow = ["127.0.0.1", "127.0.0.2"]'
  start
  touch hang
  write "$free_ports" 'allow = "127.0.0.1"' 'export = [{path = "stuck", options = "mountpoint"}]'
  kill -HUP "$daemon"
  wait_until test -e hung
  ctl allow remove 127.0.0.2
  ctl config
  kill -TERM "$daemon"
  wait_until grep -q 'counters: ' daemon.err
  stop_daemon KILL 137
}

is_stopping() { grep -q '"stopping"' <(rdmarpcctl --json status 2>&1); }

test_a_stopping_server_refuses_changes() {
  launcher=(env "LD_PRELOAD=$build/tests/cmd/libhung_disk.so")
  serve_share "${administered[@]}" --shutdown-timeout 1h
  touch hang
  echo data >file
  rdmarpc put file "${urls[0]}$share" &
  wait_until test -e hung
  kill -TERM "$daemon"
  wait_until is_stopping
  refuses 1 stopping 'started again' rdmarpcctl exports remove share
  refuses 1 stopping 'started again' rdmarpcctl config reload
  refuses 1 stopping 'started again' rdmarpcctl clients expire 1
  refuses 1 stopping 'started again' rdmarpcctl locks release 127.0.0.1
  holds '.exports | length == 1' exports
  ctl config
  stop_daemon KILL 137
}

test_a_change_of_the_log_level_is_logged_both_ways() {
  serve "${administered[@]}"
  ctl config set log-level error
  ctl log-level info
  ctl log-level off
  ctl config reload
  stop_daemon TERM
  grep -o 'admin: .*' daemon.err | diff - <(printf 'admin: %s\n' 'set log-level to error' \
    'set the log level to info' 'set the log level to off' 'reloaded the configuration')
}

# netids [VERSION]: those that NFS is registered for.
netids() {
  "${launcher[@]}" rpcinfo 127.0.0.1 |
    awk -v version="${1:-3}" '$1 == 100003 && $2 == version { print $3 }' | sort | xargs
}

# How many entries rpcbind has been asked to remove.
unsets() {
  "${launcher[@]}" rpcinfo -m 127.0.0.1 |
    awk '$3 == "UNSET" { getline; sub(".*/", "", $3); sum += $3 } END { print sum }'
}

test_rpcbind_is_tried_again_and_told_only_of_differences() {
  PATH+=:/usr/sbin
  command -v rpcbind || skip "it needs rpcbind"
  unshare --net --mount true || skip "it needs root, for rpcbind in namespaces of its own"
  unshare --net --mount sh -ec 'ip link set lo up; mount -t tmpfs none /run; touch made
    exec sleep 600' &
  wait_until test -e made
  launcher=(nsenter --target $! --net --mount --wd)
  mkdir a
  write 'listen = "tcp://127.0.0.1:0"' 'allow = "127.0.0.1"' 'export = "a"'
  # Without this right, the daemon leaves port 111 to an rpcbind that comes later.
  launcher+=(setpriv --bounding-set -net_bind_service)
  start --rpcbind
  has daemon.err 'locks cannot be offered: no rpcbind is running'
  unset 'launcher[-1]' 'launcher[-1]' 'launcher[-1]'
  "${launcher[@]}" rpcbind -f &
  wait_until "${launcher[@]}" rpcinfo 127.0.0.1
  ctl config reload
  same "$(netids)" tcp
  holds '.obstacle == ""' locks
  before=$(unsets)
  ctl listeners add tcp://127.0.0.2:0
  ctl listeners add rdma+tcp://127.0.0.1:0
  same "$(netids)" 'rdma tcp'
  same "$(netids 4)" 'rdma tcp'
  same "$(unsets)" "$before"
  ctl config reload
  same "$(netids)" tcp
  # Both versions of NFS, MOUNT and NFSACL have each lost their entry for RDMA.
  same "$(unsets)" $((before + 4))
  stop_daemon TERM
  same "$(netids)$(netids 4)" ''

  start --rpcbind --route nfs/4 tcp://127.0.0.1:1
  same "$(netids)/$(netids 4)" tcp/
}

test_the_daemons_own_portmapper_lists_version_4_unless_that_is_forwarded() {
  PATH+=:/usr/sbin
  command -v rpcinfo || skip "it needs rpcinfo"
  on_a_host_of_its_own
  netids_there() {
    local launcher=(nsenter --target "$daemon" --user --net --preserve-credentials)
    echo "$(netids 3)/$(netids 4)"
  }
  serve_share --rpcbind
  same "$(netids_there)" 'rdma tcp/rdma tcp'
  stop_daemon TERM
  serve_share --rpcbind --route nfs/4 tcp://127.0.0.1:1
  same "$(netids_there)" 'rdma tcp/'
}

run_tests

#!/bin/bash
# Changing a running server with rdmarpcctl.
# shellcheck source=tests/mgmt/lib.sh
. "$(dirname "$0")/lib.sh"

test_listeners_and_exports_come_and_go_under_verified_load() {
  serve_share "${administered[@]}"
  load "${urls[0]}" --depth 4
  writer=$load
  load "${urls[1]}" --op read
  busy 2
  copy_until_stopped "${urls[0]}$share" &
  copier=$!
  mkdir more
  echo data >more/file
  for scheme in rdma+tcp tcp rdma+tcp; do
    url=$(value .url listeners add "$scheme://127.0.0.1:0")
    ctl exports add more --options ro
    holds "[.listeners[].url] == [\"${urls[0]}\", \"${urls[1]}\", \"$url\"]" listeners list
    holds "[.exports[].path] == [\"$share\", \"$PWD/more\"]" exports list
    expect 0 rdmarpc ls "$url$PWD/more"
    has out '^file$'
    refuses 1 'new' '[Rr]ead-only' rdmarpc put more/file "$url$PWD/more/new"
    ctl exports remove more/
    expect 1 rdmarpc ls "$url$PWD/more"
    ctl listeners remove "$url"
    refuses 1 refused listens rdmarpc ping "$url"
    rm -f copied
    wait_until test -e copied
  done
  touch stop
  ends_with 0 "$copier"
  # Each ends at its first error.
  is_running "$writer"
  is_running "$load"
  holds '.errors == 0' status
}

test_a_removed_listener_keeps_its_connections() {
  serve "${administered[@]}"
  load "${urls[0]}"
  busy 1
  ctl listeners remove "${urls[0]}"
  calls=$(value '.connections[0].calls' connections)
  wait_until is ".connections[0].calls > $calls + 10" connections
  ctl listeners
  same "$(tail -n +2 out)" "${urls[1]}  listening"
  # Nothing has this address, which RFC 5737 reserves.
  ctl listeners add tcp://192.0.2.1:2049 --wait-for-address
  has out '^waiting to listen on tcp://192.0.2.1:2049: .'
  ctl listeners remove tcp://192.0.2.1:2049
}

cut_off_one_of_two_clients() {
  ctl allow add 127.0.0.2
  ctl allow add 127.0.0.3
  ctl allow add 127.0.0.3
  ctl allow remove 127.0.0.0/8
  ctl allow remove ::1
  holds '.networks | map(sub("/32"; "")) == ["127.0.0.2", "127.0.0.3"]' allow list
  load "${urls[0]}" --op null --source 127.0.0.2
  kept=$load
  load "${urls[0]}" --op null --source 127.0.0.3
  busy 2
  ctl allow remove 127.0.0.3
  ends_with 1 "$load"
  expect 1 rdmarpc ping --source 127.0.0.3 "${urls[0]}"
  ctl events
  has out 'closed .*127.0.0.3.*taken off the allow list'
  is_running "$kept"
  refuses 1 127.0.0.3 'allow' rdmarpcctl allow remove 127.0.0.3

  ctl allow remove 127.0.0.2
  same "$(cat out)" 'nobody may connect'
  ends_with 1 "$kept"
  expect 1 rdmarpc ping "${urls[0]}"
}

test_a_client_taken_off_the_allow_list_is_cut_off() {
  serve "${administered[@]}"
  cut_off_one_of_two_clients
}

test_exports_follow_the_allow_list_unless_they_have_their_own() {
  mkdir own
  serve_share "${administered[@]}" --export-with own allow=127.0.0.3
  ctl allow add 127.0.0.2
  expect 0 rdmarpc ls --source 127.0.0.2 "${urls[0]}$share"
  refuses 1 own 'denied|allow' rdmarpc ls --source 127.0.0.2 "${urls[0]}$PWD/own"
  refuses 1 'export own' 'options in the file' rdmarpcctl allow remove 127.0.0.3
  refuses 1 share 'denied|allow' rdmarpc ls --source 127.0.0.3 "${urls[0]}$share"

  # The other export lets this client connect, whatever the list.
  ctl allow add 127.0.0.2/31
  expect 0 rdmarpc ls --source 127.0.0.3 "${urls[0]}$share"
  for network in 127.0.0.2/31 127.0.0.2 127.0.0.1 ::1; do
    ctl allow remove "$network"
    refuses 1 share 'denied|allow' rdmarpc ls --source 127.0.0.3 "${urls[0]}$share"
  done
  expect 0 rdmarpc ls --source 127.0.0.3 "${urls[0]}$PWD/own"
}

test_a_revocation_outlasts_reloads_until_it_is_undone() {
  mkdir share own
  write "$free_ports" 'allow = ["127.0.0.1", "127.0.0.2", "127.0.0.8/30"]' '[[export]]' \
    'path = "share"' '[[export]]' 'path = "own"' 'options = "allow=127.0.0.2"'
  start --log-level info
  ctl allow remove 127.0.0.2
  ctl allow remove 127.0.0.9/30
  for round in 1 2; do
    expect 1 rdmarpc ping --source 127.0.0.2 "${urls[0]}"
    expect 1 rdmarpc ping --source 127.0.0.8 "${urls[0]}"
    refuses 1 own 'denied|allow' rdmarpc ls "${urls[0]}$PWD/own"
    ctl config
    has out '^revoked .* rdmarpcctl +127.0.0.2/32 127.0.0.9/30$'
    has out '^allow .* 127.0.0.1/32$'
    ((round == 2)) || ctl config reload
  done
  has daemon.err '127.0.0.2/32 stays revoked'
  mkdir more
  refuses 1 revoked 'allow add' rdmarpcctl exports add more --options allow=127.0.0.2

  ctl allow add 127.0.0.2
  ctl config reload
  expect 0 rdmarpc ls --source 127.0.0.2 "${urls[0]}$PWD/own"
  expect 0 rdmarpc ls --source 127.0.0.2 "${urls[0]}$PWD/share"
  expect 1 rdmarpc ping --source 127.0.0.8 "${urls[0]}"

  ctl config set allow 127.0.0.1 127.0.0.8/30
  ctl config reload
  expect 0 rdmarpc ping --source 127.0.0.8 "${urls[0]}"

  ctl allow remove 127.0.0.2
  stop_daemon TERM
  start --log-level info
  expect 0 rdmarpc ping --source 127.0.0.2 "${urls[0]}"
  ctl config
  lacks out revoked
}

test_new_rules_reach_a_client_in_the_middle_of_a_file() {
  mkdir own
  # The other export keeps the client's connection open.
  serve_share "${administered[@]}" --allow 127.0.0.2/31 --export-with own allow=127.0.0.3
  head -c 64M /dev/zero >"$share/file"
  mkfifo pipe
  rdmarpc get --source 127.0.0.3 "${urls[0]}$share/file" /dev/stdout >pipe 2>get.err &
  getter=$!
  exec 3<pipe
  head -c 4M <&3 >/dev/null
  ctl allow remove 127.0.0.2/31
  (($(wc -c <&3) < 60 << 20)) || die "it read the whole file"
  ends_with 1 "$getter"
  has get.err 'denied|allow'
}

test_root_exports_nothing_to_a_default_entry() {
  ((EUID == 0)) || skip "it needs root"
  serve "${administered[@]}"
  ctl allow add 127.0.0.2
  refuses 2 'any uid' --allow rdmarpcctl exports add .
  ctl config set allow 127.0.0.2
  ctl exports add .
}

test_a_plain_server_takes_the_same_changes() {
  serve_plain
  url=$(value .url listeners add tcp://127.0.0.1:0)
  expect 0 rdmarpc ping "$url"
  ctl listeners remove "$url"
  expect 1 rdmarpc ping "$url"
  holds '.level == "warning"' log-level
  holds '.level == "info"' log-level info
  cut_off_one_of_two_clients
  has daemon.err 'admin: took 127.0.0.3'
  ctl drain
  holds '.state == "not listening"' status
}

test_closing_one_connection() {
  serve "${administered[@]}"
  load "${urls[0]}" --source 127.0.0.2
  kept=$load
  load "${urls[0]}" --source 127.0.0.3
  busy 2
  id=$(value '.connections[] | select(.peer | startswith("127.0.0.3")) | .id' connections)
  ctl connections close "$id"
  wait_until is "all(.connections[]; .id != $id)" connections
  ctl events
  has out "closed +$id .*an operator closed it"
  is_running "$kept"
  refuses 1 "no connection $id" 'rdmarpcctl connections' rdmarpcctl connections close "$id"
}

test_drain_and_serve_again() {
  serve "${administered[@]}"
  load "${urls[0]}" --depth 8
  load "${urls[1]}" --depth 8
  busy 2
  ctl drain
  same "$(cat out)" drained
  holds '.state == "not listening" and .listeners == [] and .connections == 0 and .errors == 0' status
  expect 1 rdmarpc ping "${urls[0]}"
  ctl listeners add "${urls[0]}"
  same "$(cat out)" "listening on ${urls[0]}"
  expect 0 rdmarpc ping "${urls[0]}"
}

test_log_level() {
  serve "${administered[@]}"
  ctl log-level
  same "$(cat out)" info
  holds '.level == "off"' log-level off
  ctl allow add 127.0.0.5
  ctl log-level debug
  ctl allow add 127.0.0.6
  wait_until grep -q 'admin: put 127.0.0.6' daemon.err
  lacks daemon.err 127.0.0.5
  refuses 2 loud --help rdmarpcctl log-level loud
}

test_paths_that_are_not_text() {
  serve_share "${administered[@]}"
  odd=$'caf\xe9 \\ "\n\e[2J'
  mkdir "$odd"
  ctl exports add "$odd"
  same "$(value '.exports[1].path' exports)" "$PWD"'/caf\xe9 \x5c "\x0a\x1b[2J'
  ctl exports
  same "$(wc -l <out)" 3
  expect 0 rdmarpc ls "${urls[0]}$PWD/$odd"
  refuses 2 'caf\\xe9' twice rdmarpcctl exports add "$odd"
  ctl exports remove "$odd"
  holds '.exports | length == 1' exports
  lacks daemon.err $'\e'
}

test_mistakes_change_nothing() {
  serve_share "${administered[@]}"
  state() { rdmarpcctl listeners && rdmarpcctl exports && rdmarpcctl allow; }
  state >before
  refuses 2 udp 'rdma\+tcp' rdmarpcctl listeners add udp://127.0.0.1:1
  refuses 1 'in use' 'port' rdmarpcctl listeners add "${urls[1]}"
  expect 2 rdmarpcctl listeners remove tcp://127.0.0.1:1
  refuses 1 absent 'No such|not exist' rdmarpcctl exports add absent
  refuses 2 fast ro rdmarpcctl exports add . --options fast
  expect 1 rdmarpcctl exports remove absent
  refuses 2 '10.0.0.0/33' . rdmarpcctl allow add 10.0.0.0/33
  refuses 2 'xxx' . rdmarpcctl allow add "$(printf 'x%.0s' {1..20000})"
  refuses 2 ID . rdmarpcctl connections close one
  refuses 2 'no command' --help rdmarpcctl
  refuses 2 timeout 30s rdmarpcctl status --timeout 0
  state | diff before -
}

run_tests

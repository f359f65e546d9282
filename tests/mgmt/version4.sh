#!/bin/bash
# NFS version 4 in the daemon: when it is served, its settings, and what rdmarpcctl shows.
# shellcheck disable=SC2119 # start needs no options here
# shellcheck source=tests/mgmt/lib.sh
. "$(dirname "$0")/lib.sh"

# examine PATH: has the doctor look it up over TCP.
examine() {
  expect 0 rdmarpc doctor --mount-port "${urls[1]##*:}" "${urls[1]}$1"
}

is_served() {
  examine "$1"
  has out '^ok +NFSv4 +vers=4.2 '
}

test_it_is_served_from_the_first_export_on() {
  serve "${administered[@]}" --allow 127.0.0.1 --route 536890198 tcp://127.0.0.1:1
  ctl clients
  same "$(cat out)" 'not serving NFS version 4: nothing is exported; add an export'
  mkdir share
  ctl exports add share
  is_served "$PWD/share"
  holds '. == {clients: [], obstacle: ""}' clients
  ctl clients
  same "$(cat out)" 'no clients of NFS version 4'
}

test_an_ordinary_users_daemon_serves_it() {
  ((EUID != 0)) || launcher=(setpriv --reuid 65534 --regid 65534 --clear-groups)
  chmod 777 .
  mkdir share
  serve --export share
  has daemon.out "mount -t nfs -o vers=4.2,proto=tcp,port=${urls[1]##*:} "
  is_served "$PWD/share"
}

test_only_a_restart_changes_whether_it_is_forwarded() {
  mkdir share
  local settings=("$free_ports" 'allow = "127.0.0.1"') route=('[[route]]' 'program = "nfs"'
    'version = 4' 'upstream = "tcp://127.0.0.1:1"')
  write "${settings[@]}" "${route[@]}"
  start
  write "${settings[@]}" 'export = "share"'
  ctl config reload
  has out '^needs a restart: route$'
  holds '.obstacle | startswith("it is forwarded")' clients
  examine "$PWD/share"
  has out '^warn +NFSv4 '
  holds '.upstreams[0].failures > 0' routes
  stop_daemon TERM

  start
  write "${settings[@]}" 'export = "share"' "${route[@]}"
  ctl config reload
  has out '^needs a restart: route$'
  is_served "$PWD/share"
}

test_records_that_cannot_be_opened_are_reported_until_they_can() {
  mkdir -m 700 state
  touch state/clients
  serve_share "${administered[@]}"
  holds '.obstacle | test("state/clients")' clients
  rm state/clients
  wait_until is '.obstacle == ""' clients
  is_served "$share"
}

test_settings() {
  write "$free_ports" 'id-domain = "example.org"' 'named-owners = true'
  start
  ctl config
  has out '^id-domain +no +d.toml:5 +example.org$'
  has out '^named-owners +no +d.toml:6 +true$'
  refuses 1 'id-domain needs a restart' restart rdmarpcctl config set id-domain example.net
  write "$free_ports" 'id-domain = "example.net"'
  ctl config reload
  has out '^needs a restart: id-domain, named-owners$'
  for domain in user@example.org 'a b' $'a\nb'; do
    refuses 2 'id-domain: .*not a domain' example.org rdmarpcd --check --id-domain "$domain"
  done
  refuses 2 id-domain empty rdmarpcd --check --id-domain ''
  expect 0 rdmarpcd --check --id-domain "$(printf %0200d 0)"
  refuses 2 'too long' '200 bytes' rdmarpcd --check --id-domain "$(printf %0201d 0)"
}

test_export_options_come_from_every_source() {
  mkdir a b c
  echo "$PWD/b 127.0.0.1(insecure_rdma,delegations)" >exports
  write "$free_ports" 'allow = "127.0.0.1"' 'exports-file = "exports"' \
    '[[export]]' 'path = "a"' 'options = ["insecure_rdma", "delegations"]'
  start
  ctl exports add c --options insecure_rdma,delegations
  both='[.exports[].options | test("insecure_rdma") and test("delegations")] == [true, true, true]'
  holds "$both" exports
  for name in a b c; do
    options=$(value ".exports[] | select(.path == \"$PWD/$name\").options" exports)
    holds '.options | test("insecure_rdma|delegations") | not' exports change "$name" rw
    same "$(value .options exports change "$name" "$options")" "$options"
  done
  echo "$PWD/b 127.0.0.1(insecure_rdma)" >exports
  ctl config reload
  holds '[.exports[].options | test("delegations")] | sort == [false, true]' exports
}

test_each_operation_is_counted() {
  serve "${with_metrics[@]}" --allow 127.0.0.1 --export-with /a/b backend=memory,size=1M
  holds '.nfs4_operations == []' stats
  is_served /a/b
  holds '[.nfs4_operations[] | select(.errors == 0 and .latency_us.mean > 0) | {(.operation): .calls}] |
    add == {CREATE_SESSION: 1, DESTROY_CLIENTID: 1, DESTROY_SESSION: 1, EXCHANGE_ID: 1, GETFH: 3,
      LOOKUP: 2, PUTFH: 2, PUTROOTFH: 1, SEQUENCE: 3}' stats
  ctl stats reset
  has out '^LOOKUP +2 +0( +[0-9.]+ [num]?s){5}$'
  holds '.nfs4_operations == []' stats
  is_served /a/b
  holds '.nfs4_operations[] | select(.operation == "LOOKUP") | .calls == 2' stats
  scrape
  same "$(metric 'nfs4_operation_calls_total{operation="LOOKUP"}')" 4
  same "$(metric 'nfs4_operation_errors_total{operation="LOOKUP"}')" 0
  same "$(metric 'nfs4_operation_latency_seconds_count{operation="LOOKUP"}')" 4
}

run_tests

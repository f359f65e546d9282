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

holder=$build/tests/mgmt/nfs4_holder

# serve_delegating OPTION...: exports $share, with the file that the holder reads.
serve_delegating() {
  share=$PWD/share
  mkdir "$share"
  touch "$share/read"
  serve --allow 127.0.0.1 --export-with "$share" delegations "${unsquashed[@]}" "$@"
}

has_taken_state() {
  is_running "$1" || die "the holder failed: $(cat held)"
  grep -q '^owner ' held
}

# hold FILE NAME: starts a client, and leaves its output in the file "held".
hold() {
  : >held
  "$holder" "${urls[0]}" "$share" "$@" >held 2>&1 &
  wait_until has_taken_state $!
}

test_clients_are_listed_shown_and_expired() {
  serve_delegating "${administered[@]}"
  hold file first
  holds '.clients | length == 1 and (.[0] | .address == "127.0.0.1" and .name == "first" and
    .minor_version == 2 and .sessions == 1 and .opens == 2 and .lock_owners == 1 and
    .delegations == 1 and .backchannel and (.lease_expired | not))' clients
  id=$(value '.clients[0].id' clients list)
  ctl clients
  has out "^ *$id  127.0.0.1 +4.2 +valid +[0-9.]+ [num]?s +2 +1 +1  first\$"
  holds "[.states[] | select(.export_path == \"$share\") | [.kind, .file, .access, .deny]] | sort ==
    [[\"delegation\", \"read\", \"\", \"\"], [\"lock\", \"file\", \"\", \"\"],
    [\"open\", \"file\", \"w\", \"r\"], [\"open\", \"read\", \"r\", \"none\"]]" clients show "$id"
  ctl clients show "$id"
  has out '^backchannel +up$'
  has out "^open +w +r +$share +file\$"
  lacks out more
  ctl clients show "$id" --limit 1
  has out '^and 3 more; raise --limit$'
  ctl locks
  has out "^127.0.0.1 +first +[0-9]+ +held +write +5-14 +$share/file\$"

  expect 1 "$holder" "${urls[1]}" "$share" file second
  ctl clients expire "$id"
  has daemon.err "admin: expired client $id\$"
  holds '[.clients[].name] == ["second"]' clients
  hold file third
  for command in show expire; do
    refuses 1 "no client $id" 'rdmarpcctl clients' rdmarpcctl clients "$command" "$id"
    refuses 2 "'first'" number rdmarpcctl clients "$command" first
  done
}

test_a_silent_client_is_shown_with_its_state() {
  serve_delegating "${administered[@]}" --grace-period 2s
  hold file silent
  wait_until is '.clients[0].lease_expired' clients
  holds '.clients[0] | .idle_seconds >= 2 and .opens == 2' clients
  ctl clients
  has out ' expired .* silent$'
}

test_the_names_of_clients_and_files_stay_text() {
  local odd=$'a"\n\e[2J\\\xff' shown='a"\x0a\x1b[2J\x5c\xff'
  serve_delegating "${administered[@]}"
  hold "$odd" "$odd"
  id=$(value '.clients[0].id' clients)
  same "$(value '.clients[0].name' clients)" "$shown"
  same "$(value '.client.name, (.states[] | select(.kind == "lock").file)' clients show "$id")" \
    "$shown"$'\n'"$shown"
  for command in clients "clients show $id" locks; do
    # shellcheck disable=SC2086 # it has several words
    ctl $command
    grep -qF "$shown" out
    lacks out '[^[:print:]]'
  done
}

test_owners_are_numbers_or_names_in_the_domain() {
  serve_delegating --id-domain example.org
  hold file numeric
  same "$(cat held)" "owner $EUID"
  stop_daemon TERM
  rm -r share state
  serve_delegating --id-domain example.org --named-owners
  hold file named
  same "$(cat held)" "owner $(id -un)@example.org"
}

test_an_operation_that_fails_is_counted() {
  serve_delegating "${with_metrics[@]}"
  hold file client
  holds '[.nfs4_operations[] | select(.errors > 0) | .operation, .errors] == ["LOOKUP", 1]' stats
  scrape
  same "$(metric 'nfs4_operation_errors_total{operation="LOOKUP"}')" 1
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

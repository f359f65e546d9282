#!/bin/bash
# The gateway in the daemon: its settings, and what rdmarpcctl shows. A second daemon is the upstream.
# shellcheck source=tests/mgmt/lib.sh
. "$(dirname "$0")/lib.sh"

# Sets $upstream, its URL, and $upstream_pid. It exports $share.
start_upstream() {
  serve_share
  upstream=${urls[1]} upstream_pid=$daemon
  mv daemon.out upstream.out
  mv daemon.err upstream.err
}

test_files_go_through_and_an_upstream_that_dies_is_shown() {
  start_upstream
  serve "${with_metrics[@]}" --forward "$upstream" --route mount/3 "$upstream"
  has daemon.out "^forwarding mount/3 to $upstream\$"
  has daemon.out "^forwarding the rest to $upstream\$"
  has daemon.out "mount -t nfs -o vers=4,proto=rdma,port=${urls[0]##*:} 127.0.0.1:/PATH /mnt"
  has daemon.out ":${urls[0]##*:}, no mount line, since locks cannot be offered: .*NFS version 4"
  holds '.upstreams | length == 1 and .[0].state == "idle" and .[0].routes == ["mount/3", "*"]' routes

  head -c 3000001 /dev/urandom >original
  for url in "${urls[@]}"; do
    expect 0 rdmarpc put original "$url$share/copy"
    expect 0 rdmarpc get "$url$share/copy" copy
    cmp original copy
    rm copy "$share/copy"
  done
  holds '.upstreams[0] | .calls > 12 and .failures == 0 and .latency_us.p50 > 0' routes
  holds '.counters.write_chunk_bytes == 3000001' stats

  daemon=$upstream_pid stop_daemon TERM
  expect 1 rdmarpc ls "${urls[0]}$share"
  has daemon.err "closed: upstream $upstream: connection refused"
  ctl routes
  has out "^$upstream +mount/3,\\* +down "
  has out "^$upstream, .* ago: connection refused"
  ctl status
  has out "^upstream +$upstream \\(down: connection refused"
  scrape
  same "$(metric "upstream_down{upstream=\"$upstream\"}")" 1
  same "$(metric "upstream_calls_total{upstream=\"$upstream\"}")" "$(value .upstreams[0].calls routes)"
}

test_exports_stay_the_daemons_own() {
  serve_share "${administered[@]}" --forward tcp://127.0.0.1:1
  has daemon.out 'with NFSv4:$'
  lacks daemon.out 'with NFSv3'
  expect 0 rdmarpc ls "${urls[0]}$share"
  expect 0 rdmarpc ping "${urls[0]}"
  ctl exports remove "$share"
  expect 1 rdmarpc ls "${urls[0]}$share"
  holds '.upstreams[0].calls == 0' routes
}

# nfs4_null_gets WORD...: how the reply goes on after its xid and type, in hexadecimal.
nfs4_null_gets() {
  local link
  exec {link}<>"/dev/tcp/127.0.0.1/${urls[1]##*:}"
  printf '%b' "$(printf '%08x' 0x80000028 1 0 2 100003 4 0 0 0 0 0 | sed 's/../\\x&/g')" >&"$link"
  same "$(timeout 30 od -An -j12 -N12 -tx4 --endian=big <&"$link" | xargs)" "$*"
  exec {link}>&-
}

test_an_exports_own_list_does_not_open_the_upstream() {
  local denied=(00000001 00000001 00000005)
  start_upstream
  serve "${administered[@]}" --forward "$upstream" --allow 127.0.0.2 \
    --export-with "$share" allow=127.0.0.1
  expect 0 rdmarpc ls "${urls[0]}$share"
  nfs4_null_gets "${denied[@]}"
  ctl config set allow 127.0.0.1
  nfs4_null_gets 00000000 00000000 00000000
  ctl config set allow 127.0.0.2
  nfs4_null_gets "${denied[@]}"
  holds '.upstreams[0].calls == 1' routes
}

test_routes_come_from_the_file_and_need_a_restart() {
  start_upstream
  write() {
    printf '%s\n' '[[route]]' 'program = "mount"' "upstream = \"$1\"" \
      '[[route]]' 'program = 100003' 'version = 3' "upstream = \"$1\"" >d.toml
  }
  write "$upstream"
  serve "${administered[@]}" --config d.toml
  holds '.upstreams[0].routes == ["mount", "nfs/3"]' routes
  write tcp://127.0.0.1:1
  ctl config reload
  has out '^needs a restart: route$'
  expect 0 rdmarpc ls "${urls[0]}$share"

  refuses 1 'NFSv3 is forwarded' restart rdmarpcctl exports add "$share" --options allow=127.0.0.1
  refuses 2 'does not apply to forwarded' 'on the upstream' rdmarpcctl config set read-only true
  refuses 2 'own listener' 'another port' rdmarpcctl listeners add "$upstream"
  expect 0 rdmarpc ls "${urls[0]}$share"
}

test_forwarding_to_its_own_listener_is_refused() {
  while read -r listener target; do
    refuses 2 'own listener' 'another port' rdmarpcd --check --listen "$listener" --forward "$target"
    refuses 2 'own listener' 'another port' rdmarpcd --check --listen "$listener" --route nfs "$target"
  done <<CASES
tcp://127.0.0.1 tcp://127.0.0.1:2049
tcp://127.0.0.1:7000 tcp://localhost:7000
tcp://127.0.0.1:7000 tcp://0.0.0.0:7000
tcp://0.0.0.0:7000 tcp://127.0.0.9:7000
tcp://[::]:7000 tcp://[::1]:7000
rdma+tcp://127.0.0.1 tcp://127.0.0.1:20049
CASES
  expect 0 rdmarpcd --check --listen tcp://127.0.0.2 --forward tcp://127.0.0.1
  expect 0 rdmarpcd --check --listen tcp://0.0.0.0 --forward tcp://127.0.0.1:7000
  expect 0 rdmarpcd --check --listen rdma://127.0.0.1:7000 --forward tcp://127.0.0.1:7000
}

test_wrong_settings() {
  local to=tcp://127.0.0.1:7000
  for flag in --read-only --no-root-squash; do
    refuses 2 "$flag does not apply" 'on the upstream' rdmarpcd --check --forward $to $flag
    expect 0 rdmarpcd --check --forward $to $flag --export . --allow 127.0.0.1 --state-dir state
  done
  refuses 2 'cannot forward to' 'give tcp://' rdmarpcd --check --forward rdma://127.0.0.1
  refuses 2 'not a program' 'its number' rdmarpcd --check --route nfs4 $to
  refuses 2 'the same calls' 'leave one out' rdmarpcd --check --route nfs $to --route 100003 $to
  refuses 2 'belongs with the exports' 'leave out' \
    rdmarpcd --check --route nfs/3 $to --export . --allow 127.0.0.1 --state-dir state
  refuses 2 'more than 0' 'reply' rdmarpcd --check --forward $to --forward-timeout 0
  printf '%s\n' 'credits = 8' 'forward = "tcp://127.0.0.1"' >d.toml
  refuses 2 'd.toml:2: forward: .*own listener' 'another port' rdmarpcd --check --config d.toml
}

run_tests

#!/bin/bash
# What rdmarpcctl and the metrics show is what happened.
# shellcheck source=tests/mgmt/lib.sh
. "$(dirname "$0")/lib.sh"

# bench OP SIZE URL: prints how many calls it made.
bench() {
  rdmarpc bench --op "$1" --size "$2" --depth 3 --seconds 100ms --verify --json "$3" | jq .calls
}

procedure() {
  echo ".procedures[] | select(.program == \"echo\" and .procedure == \"$1\")"
}

test_status() {
  serve "${administered[@]}" --shards 2 --pool-budget 64M --pool-low-watermark 25
  load "${urls[0]}" --connections 2
  load "${urls[1]}"
  busy 3
  holds ".pid == $daemon and .state == \"serving\" and .shards == 2 and .calls > 0" status
  holds '.connections == 3 and .connections_by_transport == {"rdma+tcp": 2, tcp: 1}' status
  ctl status
  has out "^server +rdmarpcd, pid $daemon, "
  has out "^listener +${urls[1]}\$"
  has out '^connections +2 on rdma\+tcp, 1 on tcp$'
  has out '^pool .* of 64 MiB \(watermarks 16 MiB and 48 MiB\)$'
}

test_counts_equal_the_traffic_and_a_reset_spares_the_metrics() {
  serve "${with_metrics[@]}" --shards 2 --pool-budget 256M
  expect 0 rdmarpc ping --count 7 "${urls[@]}"
  reads=$(bench read 64K "${urls[0]}")
  writes=$(bench write 128K "${urls[0]}")
  holds "$(procedure NULL) | .calls == 14 and .errors == 0" stats
  holds "$(procedure READ) | .calls == $reads" stats
  holds "$(procedure WRITE) | .calls == $writes and (.latency_us | 0 < .p50 and .p50 <= .p99)" stats
  holds ".counters | .calls == 14 + $reads + $writes and .replies == .calls and
    .write_chunk_bytes == $reads * 65536 and .read_chunk_bytes == $writes * 131072" stats
  holds '.completions_per_poll >= 1' stats
  holds ".programs[] | select(.name == \"echo\") | .calls == 14 + $reads + $writes" programs

  ctl stats reset
  has out '^echo v1 +NULL +14 +0( +[0-9.]+ [num]?s){5}$'
  has out '^read_chunk_bytes +[0-9.]+ [KMG]iB$'
  holds '.procedures == [] and .counters.calls == 0 and .pool.budget_bytes > 0' stats show
  expect 0 rdmarpc ping --count 5 "${urls[1]}"
  holds '[.procedures[].calls] == [5] and .counters.calls == 5' stats

  scrape
  labels='program="echo",version="1",procedure="NULL"'
  same "$(metric "procedure_calls_total{$labels}")" 19
  same "$(metric "procedure_latency_seconds_count{$labels}")" 19
  same "$(metric "procedure_latency_seconds_bucket{$labels,le=\"+Inf\"}")" 19
  same "$(metric calls_total)" $((19 + reads + writes))
  same "$(metric read_chunk_bytes_total)" $((writes * 131072))
  same "$(metric pool_budget_bytes)" $((256 << 20))
  same "$(metric 'listeners{transport="rdma+tcp"}')" 1
  same "$(metric stalled)" 0
  # The manual explains every counter.
  for name in $(value '.counters | keys[]' stats); do
    has "$source_root/man/rdmarpcctl.8.scd" "\*$name\*"
  done
}

test_a_connection_in_detail() {
  serve "${administered[@]}" --credits 24 --inline-receive 2K --send-queue-depth 100
  ctl connections
  same "$(cat out)" 'no connections'
  load "${urls[0]}" --source 127.0.0.7
  busy 1
  kill -STOP "$load"
  id=$(value '.connections[0].id' connections list)
  holds '(.peer | startswith("127.0.0.7:")) and .transport == "rdma+tcp" and
    .state == "established" and .max_credits == 24 and .receive_threshold_bytes == 2048 and
    .send_queue_depth == 100 and .receives_posted > 0 and .inline_bytes > 0 and
    .read_chunk_bytes > 0 and .read_chunk_bytes % 65536 == 0 and .write_chunk_bytes == 0 and
    .reply_chunk_bytes == 0 and .parked == 0 and .remote_invalidation and
    .idle_seconds <= .age_seconds' connections show "$id"
  ctl connections show "$id"
  has out '^thresholds +4 KiB to send, 2 KiB to receive$'
  has out '^send queue +[0-9]+ of 100 in use$'
  ctl connections
  has out "^ *$id  rdma\+tcp +127.0.0.7:[0-9]+ .* established "
  refuses 1 'no connection 999' 'rdmarpcctl connections' rdmarpcctl connections show 999
}

test_sessions_group_connections() {
  serve_plain
  ctl sessions
  same "$(cat out)" 'no sessions'
  urls+=("$(value .url listeners add tcp://127.0.0.1:0)")
  "$build/tests/mgmt/plain_server" "${urls[0]},${urls[1]}" &
  client=$!
  wait_until is '.sessions[0].paths | length == 2' sessions
  holds '.sessions | length == 1 and
    ([.[0].paths[].connection.transport] | sort == ["rdma+tcp", "tcp"])' sessions
  ctl sessions
  has out "^ *[0-9]+  $HOSTNAME .* ${urls[1]} +[0-9]+  127.0.0.1:[0-9]+ +established "
  kill -KILL "$client"
  wait_until is '.sessions[0].paths == []' sessions
  ctl sessions
  has out ' waiting '
}

test_calls_show_what_a_hung_disk_holds() {
  launcher=(env "LD_PRELOAD=$build/tests/cmd/libhung_disk.so")
  serve_share "${administered[@]}"
  ctl calls
  same "$(cat out)" 'no calls in flight'
  touch hang
  echo data >file
  rdmarpc put file "${urls[0]}$share/a" &
  wait_until test -e hung
  rm hung
  rdmarpc put file "${urls[1]}$share/b" &
  wait_until test -e hung
  holds '.calls | length == 2 and .[0].age_seconds >= .[1].age_seconds and
    .[0].waiting_for == "the handler, on a worker"' calls
  holds '.calls | length == 1' calls --limit 1
  ctl calls
  has out ' 0x[0-9a-f]{8}  nfs.* v3 +[A-Z]+ +the handler, on a worker$'
  refuses 1 'still draining' 'rdmarpcctl calls' rdmarpcctl drain --timeout 2s
  stop_daemon KILL 137
}

test_a_hung_disk_is_logged_once_and_makes_the_server_degraded() {
  launcher=(env "LD_PRELOAD=$build/tests/cmd/libhung_disk.so")
  serve_share "${with_metrics[@]}" --stuck-timeout 100ms
  scrape
  same "$(metric stuck_domains)" 0
  touch hang
  echo data >file
  rdmarpc put file "${urls[0]}$share/a" &
  wait_until is '.state == "degraded"' status
  ctl status
  has out "^state +degraded: the storage of $share is stuck: [A-Z]+ of .* has had no answer for "
  has out '^in flight +1$'
  holds ".calls[0] | .user == \"$EUID\" and .export == \"$share\" and .file != \"\"" calls
  scrape
  same "$(metric stuck_domains)" 1
  has scraped "^rdmarpc_stuck_seconds.storage=\"the storage of $share\". [0-9]"
  same "$(grep -c ' is stuck: ' daemon.err)" 1
  stop_daemon KILL 137
}

test_programs_and_devices() {
  serve_share "${administered[@]}"
  holds '.programs[] | select(.number == 100003 and .version == 3) | (.procedures | length == 22 and
    (.[] | select(.number == 12) | .name == "REMOVE" and (.idempotent | not)))' programs
  ctl programs
  has out '^echo +537169921 +1 +4 +0$'
  # The lab has devices to show.
  names=$(find /sys/class/infiniband_verbs -name 'uverbs*' 2>/dev/null | wc -l)
  holds ".devices | length <= $names" devices
  ctl devices
  ((names > 0)) || same "$(cat out)" 'no RDMA devices'
}

test_events_recent_and_live() {
  serve "${with_metrics[@]}" --allow 127.0.0.1
  expect 0 rdmarpc ping --count 1 "${urls[0]}"
  rdmarpcctl events --follow >live 2>live.err &
  follower=$!
  wait_until grep -q ' closed ' live
  expect 1 rdmarpc ping --source 127.0.0.9 "${urls[1]}"
  wait_until grep -Eq 'Z  refused .*127.0.0.9.*allow list' live
  ctl events
  diff out live
  same "$(value .kind events | xargs)" 'listening listening connected closed refused'
  holds '.counters.rejected_not_allowed == 1' stats
  scrape
  same "$(metric 'rejected_connections_total{reason="not_allowed"}')" 1
  stop_daemon TERM
  ends_with 1 "$follower"
  has live.err 'stopping'
}

test_top_ranks_clients() {
  serve "${administered[@]}"
  load "${urls[1]}" --source 127.0.0.2 --connections 2
  busy 2
  kill -STOP "$load"
  wait_until is '.calls_per_second == 0' top --count 1 --interval 100ms
  load "${urls[0]}" --source 127.0.0.3
  busy 3
  holds '[.clients[] | .address, .connections] == ["127.0.0.3", 1, "127.0.0.2", 2] and
    .clients[0].bytes_per_second > 0 and .clients[1].calls_per_second == 0 and
    (.procedures[0] | .procedure == "WRITE") and
    (.procedures[0].calls / .seconds / .calls_per_second | 0.99 < . and . < 1.01)' top --count 1
  ctl top --count 2 --interval 100ms
  same "$(grep -Ec '^127.0.0.3 +1 .*B/s$' out)" 2
  lacks out $'\e'
  # On a terminal it redraws.
  script -qec 'stty rows 24; rdmarpcctl top --count 1 --interval 100ms' /dev/null >screen
  has screen $'^\e\\[H\e\\[Jrate '
  refuses 2 'interval' '100ms to 1h' rdmarpcctl top --interval 1ms
}

test_a_plain_server_and_its_odd_names() {
  serve_plain
  expect 1 rdmarpc bench --op write --size 1 "${urls[0]}"
  expect 1 rdmarpc ls "${urls[0]}/"
  name='odd "name"\x0a\x1b[2J\xff'
  same "$(value '.procedures[] | select(.procedure == "WRITE") | .program, .errors' stats)" \
    "$name"$'\n1'
  holds '.procedures[] | select(.program == "other") | .errors > 0 and .errors == .calls' stats
  ctl programs
  grep -qF "$name" out
  scrape
  has scraped '^rdmarpc_procedure_errors_total\{program="odd .*procedure="WRITE"\} 1$'
  for command in exports 'exports add /' 'exports remove /' config 'config set a b' 'config reload' \
    clients 'clients show 1' 'clients expire 1'; do
    # shellcheck disable=SC2086 # it has several words
    refuses 1 'not supported by this server' 'rdmarpcctl\(8\)' rdmarpcctl $command
  done
}

test_no_thread_of_the_library_takes_signals() {
  serve_plain
  ctl top --count 1 --interval 100ms
  scrape
  for task in "/proc/$daemon/task/"*; do
    # A thread that has ended meanwhile has no mask.
    if [[ $task != */$daemon ]] && mask=$(sed -n 's/^SigBlk:\t//p' "$task/status"); then
      # HUP, INT and TERM.
      ((("0x${mask: -4}" & 0x4003) == 0x4003)) || die "$(cat "$task/comm") blocks only $mask"
    fi
  done
}

test_a_blocked_shard_is_reported() {
  serve_plain
  load "${urls[0]}" --op read
  wait_until test -e stalled
  scrape &
  scraper=$!
  expect 1 rdmarpcctl status
  has out '^state +stalled: .*shard'
  has out '^calls +1$'
  wait "$scraper"
  same "$(metric stalled)" 1
  refuses 1 'no answer .* within 100ms' '--timeout' rdmarpcctl connections --timeout 100ms
  rm stalled
  holds '.state == "serving"' status
}

test_every_request_has_a_deadline() {
  serve "${administered[@]}"
  kill -STOP "$daemon"
  for command in status drain 'events --follow' 'top --interval 100ms'; do
    # shellcheck disable=SC2086 # it has several words
    refuses 1 'no answer' '--timeout' rdmarpcctl --timeout 100ms $command
  done
  kill -CONT "$daemon"
}

# Prints every command, one a line, and adds its help to the file "help".
commands() {
  local name
  for name in $(rdmarpcctl "$@" --help | tee -a help |
    sed -n '/^Subcommands:/,$s/^  \([a-z-]\+\) .*/\1/p'); do
    echo "$@" "$name"
    commands "$@" "$name"
  done
}

test_the_manual_has_every_command_and_option() {
  page=$source_root/man/rdmarpcctl.8.scd
  commands >names
  has names '^connections close$'
  while read -r first second; do
    has "$page" "^\*$first\*${second:+.*\*$second\*}"
  done <names
  flags() { grep -oE -- '--[a-z][a-z-]*' | sort -u; }
  diff <(flags <help) <(sed -n '/^# OPTIONS/,/^# COUNTERS/p' "$page" | grep '^\*' | flags)
}

# completes LINE: prints what bash would offer.
completes() {
  COMP_LINE=$1 COMP_POINT=${#1} COMP_WORDBREAKS=$' \t\n:=' _rdmarpcctl rdmarpcctl
  echo "${COMPREPLY[*]}"
}

test_completion() {
  serve "${administered[@]}"
  # shellcheck source=cmd/rdmarpcctl/completion.bash
  . "$source_root/cmd/rdmarpcctl/completion.bash"
  same "$(completes 'rdmarpcctl con')" 'connections config'
  same "$(completes 'rdmarpcctl --timeout 1s --json stats ')" 'show reset'
  same "$(completes 'rdmarpcctl top --i')" '--interval'
  same "$(completes 'rdmarpcctl allow remove 12')" '127.0.0.0/8'
  same "$(RDMARPC_ADMIN=unix:none completes \
    'rdmarpcctl --admin unix:admin.sock listeners remove tcp://1')" "${urls[1]#tcp:}"
}

# tests/lab/checks/locks.sh lists and releases a real client's.
test_locks_say_why_there_are_none() {
  serve_share "${administered[@]}"
  ctl locks
  has out '^no locks$'
  has out '^NFSv3 locks cannot be offered: .*--no-rpcbind$'
  holds '.locks == [] and .total == 0' locks --client ::1 --limit 5
  refuses 1 '192.0.2.2 has no locks' 'rdmarpcctl locks' rdmarpcctl locks release 192.0.2.2
  refuses 2 'not an address' 'rdmarpcctl locks' rdmarpcctl locks release node7
}

run_tests

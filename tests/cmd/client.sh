#!/bin/bash
# Each subcommand of rdmarpc, against rdmarpcd on rdma+tcp and tcp.
# shellcheck source=tests/cmd/lib.sh
. "$(dirname "$0")/lib.sh"

# json FILTER: it holds for the output.
json() {
  jq --exit-status "$1" out >/dev/null || die "not $1: $(cat out)"
}

make_file() {
  head -c "$1" /dev/urandom >file
}

test_ping() {
  serve
  expect 0 rdmarpc ping "${urls[@]}"
  same "$(head -n 2 out | cut -d ' ' -f 1-3)" "$(printf '%s: 3 replies,\n' "${urls[@]}")"
  same "$(tail -n +3 out)" "2 of 2 paths up; calls would use ${urls[0]}; standby ${urls[1]}"
  has out 'min [0-9.]+ us, median [0-9.]+ us, max [0-9.]+ us$'
}

test_ping_goes_on_after_a_failure() {
  serve
  expect 1 rdmarpc ping "${urls[0]/127.0.0.1/127.0.0.2}" "${urls[1]}"
  has err '127.0.0.2.*refused'
  has out "^${urls[1]}: 3 replies"
  has out "^1 of 2 paths up; calls would use ${urls[1]}\$"
}

test_paths_have_their_own_sources_and_priorities() {
  serve --allow 127.0.0.2
  paths=${urls[0]},priority=7,source=127.0.0.2,${urls[1]}
  expect 1 rdmarpc ping "$paths"
  has out "^1 of 2 paths up; calls would use ${urls[0]/+/.},source=127.0.0.2\$"
  expect 0 rdmarpc ping --source 127.0.0.2 "$paths"
  has out "would use ${urls[1]},source=127.0.0.2; standby ${urls[0]/+/.},source"
  expect 0 rdmarpc bench --seconds 0 --json "${urls[0]},source=127.0.0.2"
  expect 0 rdmarpc bench --seconds 0 --json "$paths"
  json '.paths | map([.source, .priority, .up]) == [["127.0.0.2", 7, true], [null, 1, false]]'
}

test_badly_written_paths() {
  for command in ping bench ls; do
    refuses 2 'prio=1' 'priority=N' rdmarpc "$command" tcp://127.0.0.1:1,prio=1
    refuses 2 'high' '0 to 65535' rdmarpc "$command" tcp://127.0.0.1:1,priority=high
    refuses 2 'eth0' '192.0.2.1' rdmarpc "$command" tcp://127.0.0.1:1,source=eth0
    refuses 2 'no scheme' 'SCHEME://' rdmarpc "$command" tcp://127.0.0.1:1,
    refuses 2 'udp' 'rdma\+tcp' rdmarpc "$command" udp://127.0.0.1:1,tcp://127.0.0.1:1
  done
  refuses 2 'after its PATH' 'once and last' rdmarpc put f tcp://127.0.0.1:1/a,tcp://127.0.0.1:1/a
}

test_ping_gives_up_on_a_silent_server() {
  serve
  kill -STOP "$daemon"
  for url in "${urls[@]}"; do
    refuses 1 "${url##*:}" 'no answer|time' rdmarpc ping --timeout 100ms --handshake-timeout 100ms "$url"
  done
  kill -CONT "$daemon"
}

test_bench_json() {
  serve
  for url in "${urls[@]}"; do
    for op in null read write; do
      for load in '--depth 1 --verify' '--depth 1 --connections 2' '--depth 5' \
        '--depth 3 --connections 2 --verify'; do
        read -ra words <<<"$load"
        expect 0 rdmarpc bench "$url" --op "$op" --size 70001 --seconds 0.02 --json "${words[@]}"
        json ".op == \"$op\" and .size == (if .op == \"null\" then 0 else 70001 end)
          and .errors == 0 and .calls >= .depth * .connections and .seconds >= 0.02
          and (.calls_per_second * .seconds / .calls - 1 | fabs) < 0.01
          and (.bytes_per_second - .calls_per_second * .size | fabs) <= .size
          and (.latency_us | 0 < .p50 and .p50 <= .p99 and .p99 <= .max)"
      done
    done
  done
}

test_bench_counts_what_the_server_counts() {
  serve
  expect 0 rdmarpc bench "${urls[0]}" --depth 8 --connections 3 --seconds 100ms --json
  stop_daemon TERM
  has daemon.err "counters:.* calls=$(jq .calls out)( |\$)"
}

test_bench_reports_each_path() {
  serve
  run=(rdmarpc bench --op write --size 5000 --verify --seconds 50ms --connections 2)
  for depth in 1 4; do
    expect 0 "${run[@]}" --json --depth "$depth" "${urls[@]}"
    json ".errors == 0 and (.paths | map(.url)) == [\"${urls[0]}\", \"${urls[1]}\"] and
      (.paths | map(.calls)) == [.calls, 0] and all(.paths[]; .up and .last_error == null)"
    expect 0 "${run[@]}" --json --depth "$depth" --policy round-robin "${urls[0]},priority=1,${urls[1]}"
    json '(.paths | map(.calls) | add) == .calls and all(.paths[]; .calls > 0)'
  done
  gone=${urls[0]/127.0.0.1/127.0.0.2}
  expect 0 "${run[@]}" "$gone" "${urls[1]}"
  has out '127.0.0.2:[0-9]+: down, priority 0, 0 calls.*refused'
  has out "path +${urls[1]}: up, priority 1, [1-9][0-9]* calls, 0 resends, 0 failures\$"
  refuses 1 'refused.*nor to.*refused' 'running' rdmarpc bench "$gone" "$gone"
}

is_connected_to() {
  [[ -n $(ss -Htn state established "dport = :${1##*:}") ]]
}

test_an_interrupt_ends_bench_with_its_results() {
  serve
  env --default-signal=INT rdmarpc bench "${urls[0]}" --seconds 600 --json >out &
  bench=$!
  wait_until is_connected_to "${urls[0]}"
  kill -INT "$bench"
  ends_with 0 "$bench"
  json '.calls > 0 and .errors == 0 and has("paths") == false'
}

test_bench_for_people() {
  serve
  expect 0 rdmarpc bench "${urls[0]}" --op read --size 64K --seconds 0.02 --crc on --mpa-revision 1
  has out '^read of 64 KiB on '
  has out '[0-9]+ calls/s, [0-9.]+ MiB/s'
  has out 'p50 [0-9.]+ us, p99 [0-9.]+ us, max [0-9.]+ us'
}

test_bench_beyond_the_payload_limit() {
  serve
  for url in "${urls[@]}"; do
    for op in read write; do
      refuses 1 "${url##*:}" '--max-payload 2MiB' rdmarpc bench "$url" --op "$op" --size 2M
    done
  done
  expect 1 rdmarpc bench "${urls[0]}" --op read --size 2M --json
  json '.errors == 1 and .calls == 0'
  stop_daemon TERM
  serve --max-payload 2M
  expect 0 rdmarpc bench "${urls[0]}" --op read --size 2M --seconds 0 --verify
}

copy_in_and_out() {
  serve_share
  for url in "${urls[@]}"; do
    for size in 3000001 1 0; do
      make_file "$size"
      expect 0 rdmarpc put file "$url$share/remote"
      cmp file share/remote
      expect 0 rdmarpc get "$url$share/remote" copy
      cmp file copy
      same "$(cat out err)" ''
    done
  done
}

test_put_and_get() {
  copy_in_and_out
}

test_copies_take_several_paths() {
  serve_share
  make_file 3000001
  expect 0 rdmarpc put file "${urls[0]},priority=1,${urls[1]}$share/a,b"
  cmp file share/a,b
  same "$(cat out err)" ''
  gone=${urls[0]/127.0.0.1/127.0.0.2}
  expect 0 rdmarpc get --mount-port "${urls[1]##*:}" "$gone,${urls[1]}$share/a,b" copy
  cmp file copy
  has err '^rdmarpc: warning: rdma\+tcp://127.0.0.2:[0-9]+ is down: .*refused'
  refuses 1 'refused.*nor to.*refused' 'running' rdmarpc get "$gone,$gone$share/a,b" copy
}

test_ipv6() {
  grep -qs '^0*1 ' /proc/net/if_inet6 || skip "this machine has no ::1"
  host='[::1]'
  copy_in_and_out
  expect 0 rdmarpc ping "${urls[@]}"
  expect 0 rdmarpc bench "${urls[0]}" --op write --seconds 0 --verify
}

test_ipv6_mount_line() {
  grep -qs '^0*1 ' /proc/net/if_inet6 || skip "this machine has no ::1"
  host='[::1]'
  serve_share
  has daemon.out "vers=4.2,proto=rdma6,.* '\[::1\]:$share' /mnt"
}

test_copies_go_into_directories_and_pipes() {
  serve_share
  make_file 1000
  mkdir back
  expect 0 rdmarpc put file "${urls[0]}$share/" --mount-port "${urls[1]##*:}"
  expect 0 rdmarpc get "${urls[0]}$share/file" back
  cmp file back/file
  rdmarpc get "${urls[0]}$share/file" /dev/stdout | cmp file
}

test_get_shares_the_offset_of_its_descriptors() {
  serve_share
  echo data >share/file
  ln -s /dev/stdout link
  for name in /dev/stdout /dev/stderr /dev/fd/7 /proc/self/fd/7 /dev//fd/./7 link; do
    {
      echo start
      rdmarpc get "${urls[0]}$share/file" "$name" 7>&1 2>&1
      echo end
    } >all
    same "$(xargs <all)" 'start data end'
  done
  refuses 1 'not open for writing' '7>FILE' rdmarpc get "${urls[0]}$share/file" /dev/fd/7 7<all
  # These are closed, or the command's own.
  for fd in 3 4 5 6 7 8 9; do
    refuses 1 'not open for writing' "$fd>FILE" rdmarpc get "${urls[0]}$share/file" "/dev/fd/$fd" \
      3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-
  done
  exec 7>>all
  refuses 1 'in /proc' 'own name' rdmarpc get "${urls[0]}$share/file" "/proc/$BASHPID/fd/7"
  same "$(xargs <all)" 'start data end'
}

test_get_into_a_socket_that_does_not_block() {
  serve_share
  head -c 3000000 /dev/urandom >share/file
  timeout 60 python3 -c 'import socket, subprocess, sys
ours, theirs = socket.socketpair()
theirs.setblocking(False)
get = subprocess.Popen(sys.argv[1:], stdout=theirs)
theirs.close()
sys.stdout.buffer.write(ours.makefile("rb").read())
sys.exit(get.wait())' rdmarpc get "${urls[0]}$share/file" /dev/stdout >copy
  cmp share/file copy
}

test_get_replaces_a_file_by_any_path() {
  serve_share
  echo new >share/file
  mkdir local links
  ln -s ../local/file links/first
  ln -s first links/second
  for name in /proc/self/cwd/local/file "/proc/self/root$PWD/local/file" /dev/fd/7/file links/second; do
    echo old >local/file
    expect 0 rdmarpc get "${urls[0]}$share/file" "$name" 7<local
    same "$(ls -A local) $(cat local/file)" 'file new'
  done
  same "$(readlink links/second)" first
  refuses 1 'missing/file' 'No such' rdmarpc get "${urls[0]}$share/file" missing/file
}

test_get_into_another_mount_namespace() {
  unshare --map-root-user --mount true || skip "it needs a mount namespace"
  serve_share
  echo new >share/file
  mkdir etc
  echo outside >etc/file
  unshare --map-root-user --mount sh -ec 'mount -t tmpfs none etc
    echo inside >etc/file; touch mounted; exec sleep 60' &
  inside=/proc/$!/root$PWD/etc/file
  wait_until test -e mounted
  expect 0 rdmarpc get "${urls[0]}$share/file" "$inside"
  same "$(cat "$inside") $(cat etc/file)" 'new outside'
}

test_another_group_does_not_inherit_permissions() {
  ((EUID == 0)) || skip "it needs root, to make a file of another group"
  mkdir -m 777 squashed
  serve_share --export-with "$PWD/squashed" all_squash,anonuid=1234,anongid=1234
  echo new | tee file >share/new
  # The old mode, and the new one under another group.
  for modes in 660:600 664:604 604:600; do
    for old in kept lost share/kept squashed/lost; do
      install -m "${modes%:*}" -o 1234 -g 4321 /dev/null "$old"
    done
    expect 0 rdmarpc get "${urls[0]}$share/new" kept
    expect 0 rdmarpc put file "${urls[0]}$share/kept"
    same "$(stat -c '%a %u:%g %s' kept share/kept | uniq)" "${modes%:*} 1234:4321 4"
    expect 0 setpriv --bounding-set -chown --inh-caps -chown rdmarpc get "${urls[0]}$share/new" lost
    expect 0 rdmarpc put file "${urls[0]}$PWD/squashed/lost"
    same "$(stat -c '%a %s' lost squashed/lost | uniq)" "${modes#*:} 4"
  done
}

test_file_names_are_taken_literally() {
  serve_share
  for name in ls -x --long '[a,b]' 'a b%20é'; do
    echo "$name" >"./$name"
    expect 0 rdmarpc put -- "$name" "${urls[0]}$share"
    mv "./$name" original
    expect 0 rdmarpc get -- "${urls[0]}$share/$name" "$name"
    cmp original "./$name"
  done
}

test_ls() {
  serve_share
  mkdir -m 1777 share/dir
  echo data >share/file
  chmod 4640 share/file
  touch -d '2020-01-02 03:04' share/file $'share/odd\e[2J'
  ln -s file share/link
  for url in "${urls[@]}"; do
    expect 0 rdmarpc ls "$url"
    same "$(cat out)" "$share"
    expect 0 rdmarpc ls "$url$share"
    same "$(cat out)" "$(printf '%s\n' dir file link 'odd\x1b[2J')"
    expect 0 rdmarpc ls --long "$url$share"
    has out '^drwxrwxrwt .* dir$'
    has out "^-rwSr----- +1 +$EUID +[0-9]+ +5 2020-01-02 03:04 file\$"
    has out '^lrwxrwxrwx .* link -> file$'
  done
}

test_a_failed_get_keeps_the_old_file() {
  serve_share
  head -c 3000000 /dev/zero >share/large
  mkdir local
  echo good >local/file
  refuses 1 'missing' 'No such' rdmarpc get "${urls[0]}$share/missing" local/file
  refuses 1 'local/file' 'too large' \
    prlimit --fsize=2000000 rdmarpc get "${urls[0]}$share/large" local/file
  same "$(ls -A local) $(cat local/file)" 'file good'
}

holds_data_in() {
  local fd
  for fd in "/proc/$1/fd/"*; do
    [[ $(readlink "$fd") == "$2"/* && -s $fd ]] && return
  done
  return 1
}

test_an_interrupted_get_keeps_the_old_file() {
  serve_share
  truncate -s 20G share/large
  mkdir local
  echo good >local/file
  # Small calls, one at a time, so that the copy stays far from its end.
  rdmarpc get --depth 1 --max-payload 4K "${urls[0]}$share/large" local/file &
  get=$!
  wait_until holds_data_in "$get" "$PWD/local"
  kill -TERM "$get"
  ends_with 143 "$get"
  same "$(ls -A local) $(cat local/file)" 'file good'
}

test_one_signal_ends_a_get_into_a_full_pipe() {
  serve_share
  truncate -s 1M share/large
  mkfifo pipe
  exec 3<>pipe
  rdmarpc get "${urls[0]}$share/large" pipe &
  get=$!
  head -c 1 <&3 >first
  kill -TERM "$get"
  ends_with 143 "$get"
}

# Lets a copy into the pipe on descriptor 3 advance a little.
bar_is_shown() {
  head -c 65536 <&3 >>copy
  grep -q % terminal
}

test_long_copies_show_progress_on_a_terminal_only() {
  serve_share
  truncate -s 128M share/large
  mkfifo pipe quiet_pipe
  # This one starts first and ends last, so it is the longer copy.
  rdmarpc get "${urls[0]}$share/large" quiet_pipe 2>err &
  quiet=$!
  exec 4<quiet_pipe
  script -qefc "stty cols 70; rdmarpc get --max-payload 64K ${urls[0]}$share/large pipe" \
    /dev/null >terminal &
  get=$!
  exec 3<pipe
  wait_until bar_is_shown
  cat <&3 >>copy
  ends_with 0 "$get"
  cmp share/large copy
  tr '\r' '\n' <terminal >lines
  has lines '^\[=* +\] +[0-9]{1,2}%  [0-9.]+ [KM]iB of 128 MiB  [0-9.]+ [KMG]iB/s  [0-9]+:[0-9]{2}'
  has lines '^\[=+\] 100%  128 MiB of 128 MiB'
  lacks lines '.{70}'
  cmp share/large <&4
  ends_with 0 "$quiet"
  same "$(cat err)" ''
}

run_tests

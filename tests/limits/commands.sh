#!/bin/bash
# What the commands are given at and past the limits in the manual.
# shellcheck source=tests/mgmt/lib.sh
. "$(dirname "$0")/../mgmt/lib.sh"

has_asan() { grep -q __asan_init "$(command -v rdmarpcd)"; }

# Memory and processor time are capped, so a refusal is quick however busy the machine is.
if has_asan; then
  capped=(env "ASAN_OPTIONS=${ASAN_OPTIONS:-}:hard_rss_limit_mb=512" prlimit --cpu=10)
else
  capped=(prlimit --cpu=2 --data=$((64 << 20)))
fi
check=("${capped[@]}" rdmarpcd --check --pool-budget 1G)

test_each_range_of_the_daemon() {
  local option least most below above value
  while read -r option least most below above; do
    for value in "$least" "$most"; do
      expect 0 "${check[@]}" --pool-high-watermark 100 --pool-low-watermark 0 "--$option=$value"
    done
    for value in "$below" "$above" 4294967297 18446744073709551617; do
      refuses 2 'must be|from [0-9]+ to|too large' . "${check[@]}" "--$option=$value"
    done
  done <<RANGES
max-payload 4K 64M 4095 67108865
max-chunks 2 64 1 65
max-segments 1 1024 0 1025
inline-send 1K 256K 0 257K
inline-receive 1K 256K 1025 257K
credits 1 4096 0 4097
backchannel-credits 1 64 0 65
send-queue-depth 2 16384 1 16385
pool-low-watermark 0 100 -1 101
pool-high-watermark 0 100 -1 101
workers 1 4096 0 4097
accept-backlog 1 1048576 0 1048577
max-connections 1 16777216 0 16777217
max-connections-per-address 1 16777216 0 16777217
type-of-service 0 255 -1 256
ack-timeout 1 31 0 32
RANGES
}

test_values_that_would_be_huge() {
  refuses 2 budget 'largest call' "${capped[@]}" rdmarpcd --check --pool-budget 1M
  refuses 2 reply-cache-size . "${check[@]}" --reply-cache-size 99999999999T
  refuses 2 'idle.timeout' . "${check[@]}" --idle-timeout 99999999999999d
  refuses 2 shards . "${check[@]}" --shards 4000000000
  refuses 2 cpus . "${check[@]}" --cpus 0-4000000000
  refuses 2 vectors . "${check[@]}" --completion-vectors 0-4000000000
  refuses 2 vectors . "${check[@]}" --completion-vectors "$(printf '0-1023,%.0s' {1..18000})0"
  refuses 2 depth . "${capped[@]}" rdmarpc bench tcp://127.0.0.1:1 --depth 4097
  refuses 2 connections . "${capped[@]}" rdmarpc bench tcp://127.0.0.1:1 --connections 4000000000
  refuses 2 depth . "${capped[@]}" rdmarpc get tcp://127.0.0.1:1/file file --depth 4000000000
}

test_files_that_are_endless_or_deep() {
  refuses 2 'over 1 MiB' TOML "${check[@]}" --config /dev/zero
  { printf 'allow = ' && head -c 500000 /dev/zero | tr '\0' '['; } >d.toml
  refuses 2 d.toml:1 . "${check[@]}" --config d.toml
  { printf 'a.%.0s' {1..200000} && echo 'a = 1'; } >d.toml
  refuses 2 d.toml:1 . "${check[@]}" --config d.toml
  { echo 'b = """a"b""""' && printf 'a.%.0s' {1..200000} && echo 'a = 1'; } >d.toml
  refuses 2 d.toml:2 . "${check[@]}" --config d.toml
  refuses 1 /dev/zero . "${check[@]}" --admin 127.0.0.1:1 --admin-{cert,key,ca}=/dev/zero
  refuses 1 /dev/zero . "${capped[@]}" rdmarpcctl --admin 127.0.0.1:1 \
    --admin-{cert,key,ca}=/dev/zero status
}

test_32_may_watch() {
  local i
  serve "${administered[@]}"
  for i in {1..32}; do
    rdmarpcctl --timeout 1min events --follow >"$i.out" 2>&1 &
    wait_until grep -q listening "$i.out"
  done
  refuses 1 '32 clients' 'end one' rdmarpcctl events --follow
  ctl status
}

# An error reply would reach a hard mount as EIO, where a restart does not.
test_without_heap_the_daemon_exits_and_fails_no_call() {
  ! has_asan || skip "ASan has its own allocator"
  serve_share --workers 1 --pool-low-watermark 75
  mkdir share/many
  (cd share/many && touch {1..1000})
  expect 0 rdmarpc ls "${urls[1]}$share"
  prlimit --pid "$daemon" --data=1
  rdmarpc ls "${urls[1]}$share/many" >out 2>err &
  wait_until grep -Eq 'out of memory|bad_alloc' daemon.err
  lacks daemon.err threw
  ends_with 1 "$daemon"
  daemon=
  start_daemon --listen "${urls[1]}" --export "$share" --allow 127.0.0.1 "${unsquashed[@]}"
  wait_until has_lines 1000 out
}

has_lines() { (($(wc -l <"$2") == $1)); }

run_tests

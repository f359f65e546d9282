# shellcheck shell=bash
# An ordinary user, under the usual limit on locked memory and under an old one.

memlock() {
  local -a usual=(prlimit --memlock=$((8 << 20)) "${AS_USER[@]}")
  local -a old=(prlimit --memlock=$((64 << 10)) "${AS_USER[@]}")
  local op
  use_setup "$1"
  expect_error 'RLIMIT_MEMLOCK is 64 KiB.*needs [0-9]+ KiB.*ulimit -l' \
    "${old[@]}" rdmarpcd --listen "$URL"

  chown nobody "$EXPORT" "$STATE"
  # shellcheck disable=SC2034 # serve reads it.
  DAEMON_PREFIX=("${usual[@]}")
  serve
  for op in read write; do
    "${usual[@]}" rdmarpc bench "$URL" --op "$op" --size 1M --depth 16 --seconds 0.5 --verify
  done
  expect_error 'RLIMIT_MEMLOCK.*ulimit -l' "${old[@]}" rdmarpc bench "$URL" --op read --size 1M

  head -c 10000003 /dev/urandom >original
  mount_nfs mnt
  "${AS_USER[@]}" cp original mnt/file
  umount mnt
  "${usual[@]}" rdmarpc get "$URL$EXPORT/file" "$EXPORT/copy"
  cmp original "$EXPORT/copy"
  stop_daemon
  expect_counter pool_waits 1
}

start_under_8_mib() {
  # shellcheck disable=SC2034 # start_daemon reads it.
  DAEMON_PREFIX=(prlimit --memlock=$((8 << 20)) "$@")
  start_daemon --listen "$URL" --allow "$GUEST_IP"
}

# The kernel exempts CAP_IPC_LOCK, unless it comes from a user namespace.
root_has_no_limit() {
  use_setup rxe
  start_under_8_mib
  rdmarpc bench "$URL" --op write --size 1M --depth 32 --seconds 3 --verify
  stop_daemon
  expect_counter pool_budget $((256 << 20))
  expect_counter connection_faults 0 0
  if logged 'RLIMIT_MEMLOCK'; then fail "it met the limit"; fi
  start_under_8_mib setpriv --bounding-set -ipc_lock
  stop_daemon
  expect_counter pool_budget 1 $((8 << 20))
  start_under_8_mib unshare --map-root-user
  stop_daemon
  expect_counter pool_budget 1 $((8 << 20))
}

# Lowering the limit under the daemon stands for anything else that takes from it.
less_than_was_planned() {
  use_setup rxe
  # shellcheck disable=SC2034 # start_daemon reads it.
  DAEMON_PREFIX=(setpriv --bounding-set -ipc_lock)
  start_daemon --listen "$URL" --allow "$GUEST_IP"
  prlimit --pid "$DAEMON_PID" --memlock=$((4 << 20))
  rdmarpc bench "$URL" --op write --size 1M --depth 16 --seconds 3 --verify
  stop_daemon
  logged 'the pool keeps to .* for now: .*RLIMIT_MEMLOCK is 4 MiB'
  expect_counter connection_faults 0 0
}

# With no other call to wait for, waiting would never end.
too_little_for_one_call() {
  use_setup rxe
  # shellcheck disable=SC2034 # start_daemon reads it.
  DAEMON_PREFIX=(setpriv --bounding-set -ipc_lock)
  start_daemon --listen "$URL" --allow "$GUEST_IP"
  prlimit --pid "$DAEMON_PID" --memlock=$((512 << 10)):unlimited
  if rdmarpc bench "$URL" --op write --size 1M --seconds 0.2; then fail "a call fitted"; fi
  logged 'closed: cannot register.*RLIMIT_MEMLOCK is 512 KiB'
  prlimit --pid "$DAEMON_PID" --memlock=unlimited
  rdmarpc bench "$URL" --op write --size 1M --seconds 3 --verify
  stop_daemon
  expect_counter pool_budget $((256 << 20))
}

check memlock-no-room 90 too_little_for_one_call
check memlock-root 90 root_has_no_limit
check memlock-shortage 90 less_than_was_planned
check memlock-rxe 120 memlock rxe
long_check memlock-siw 120 memlock siw

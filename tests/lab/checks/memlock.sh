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
  cp original mnt/file
  umount mnt
  "${usual[@]}" rdmarpc get "$URL$EXPORT/file" "$EXPORT/copy"
  cmp original "$EXPORT/copy"
  stop_daemon
  expect_counter pool_waits 1
}

check memlock-rxe 120 memlock rxe
check memlock-siw 120 memlock siw

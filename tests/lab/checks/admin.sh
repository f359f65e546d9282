# shellcheck shell=bash
# rdmarpcctl on real devices, with the kernel's client.

ctl() { rdmarpcctl --admin "unix:$WORK/admin.sock" "$@"; }

# ctl_says FILTER ARGUMENT...
ctl_says() { ctl --json "${@:2}" | jq -e "$1" >/dev/null; }

kernel_connection='.connections[] | select(.transport == "rdma")'

admin_shows_the_device() {
  use_setup "$1"
  serve --no-root-squash --admin "unix:$WORK/admin.sock"
  mount_nfs m
  dd if=/dev/urandom of=m/file bs=1M count=4 oflag=direct status=none
  dd if=m/file of=/dev/null bs=1M count=3 iflag=direct status=none
  ctl status
  ctl connections show "$(ctl --json connections | jq "$kernel_connection | .id")"
  ctl_says "$kernel_connection"' | .device == "r0" and .device_port == 1 and .credits > 0 and
    .read_chunk_bytes == 4 * 1048576 and .write_chunk_bytes == 3 * 1048576' connections
  ctl_says '[.procedures[] | select(.procedure == "READ" or .procedure == "WRITE").calls] == [3, 4]' \
    stats

  ctl devices
  ctl_says '.devices | length == 1 and (.[0] | .name == "r0" and (.ports[0] |
    .state == "active" and .interface == "dummy0" and .protocol == "'"$2"'"))' devices
  # siw keeps no counters.
  if [[ $1 == rxe ]]; then
    ctl_says '.devices[0].ports[0] | .traffic.rcvd_pkts > 1000 and .errors.retry_exceeded_err == 0' \
      devices
  fi
  umount m
  stop_daemon
}

# The copy goes round and round until it is told to stop, so every close falls within it.
admin_closes_mid_copy() {
  local id copier
  use_setup "$1"
  serve --no-root-squash --admin "unix:$WORK/admin.sock"
  mount_nfs m
  head -c 16M /dev/urandom >original
  until [[ -e stop ]]; do
    dd if=original of=m/copy bs=4M oflag=direct status=none
    cmp original "$EXPORT/copy"
    dd if=m/copy bs=4M iflag=direct status=none | cmp original
  done &
  copier=$!
  for _ in 1 2; do
    wait_until 60 ctl_says "$kernel_connection"' | .id != '"${id:-0}"' and .read_chunk_bytes > 0' \
      connections
    id=$(ctl --json connections | jq "[$kernel_connection | .id] | max")
    ctl connections close "$id"
  done
  wait_until 60 ctl_says "$kernel_connection | .id > $id and .calls > 0" connections
  touch stop
  wait "$copier"
  ctl events | tee events
  (($(grep -c 'an operator closed it' events) == 2)) || fail "the events lack the two closes"
  drop_caches
  [[ $(sha256sum <m/copy) == "$(sha256sum <original)" ]] || fail "the copy differs"
  umount m
  stop_daemon
}

check admin-device-rxe 120 admin_shows_the_device rxe RoCE
check admin-device-siw 120 admin_shows_the_device siw iWARP
check admin-close-rxe 180 admin_closes_mid_copy rxe
check admin-close-siw 180 admin_closes_mid_copy siw

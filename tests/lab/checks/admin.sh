# shellcheck shell=bash
# rdmarpcctl on real devices, with the kernel's client. It finds the guest's daemon unaided.

# ctl_says FILTER ARGUMENT...
ctl_says() { rdmarpcctl --json "${@:2}" | jq -e "$1" >/dev/null; }

kernel_connection='.connections[] | select(.transport == "rdma")'

# the_port PROTOCOL: a filter for the one device's port, if it is as it should be.
the_port() {
  echo '.devices | select(length == 1)[0] | select(.name == "r0").ports[0] |
    select(.state == "active" and .interface == "dummy0" and .protocol == "'"$1"'")'
}

admin_shows_the_device() {
  use_setup rxe
  serve --no-root-squash --admin auto
  mount_nfs m
  dd if=/dev/urandom of=m/file bs=1M count=4 oflag=direct status=none
  dd if=m/file of=/dev/null bs=1M count=3 iflag=direct status=none
  ctl_says "$kernel_connection"' | .device == "r0" and .device_port == 1 and .credits > 0 and
    .read_chunk_bytes == 4 * 1048576 and .write_chunk_bytes == 3 * 1048576' connections
  ctl_says '[.procedures[] | select(.procedure == "READ" or .procedure == "WRITE").calls] == [3, 4]' \
    stats
  rdmarpcctl devices
  ctl_says "$(the_port RoCE) | .traffic.rcvd_pkts > 1000 and .errors.retry_exceeded_err == 0" devices
  umount m
  stop_daemon
}

# Sets $id once the client has written on a connection that is newer than that one.
is_writing_again() {
  local found
  found=$(rdmarpcctl --json connections |
    jq -e "first($kernel_connection | select(.id > $id and .read_chunk_bytes > 0)).id") &&
    [[ -n $found ]] && id=$found
}

# The copy goes round and round until it is told to stop, so every close falls within it.
admin_closes_mid_copy() {
  local id=0 copier
  use_setup siw
  serve --no-root-squash --admin auto
  ctl_says "$(the_port iWARP) | true" devices
  mount_nfs m
  head -c 8M /dev/urandom >original
  until [[ -e stop ]]; do
    dd if=original of=m/copy bs=4M oflag=direct status=none
    cmp original "$EXPORT/copy"
    dd if=m/copy bs=4M iflag=direct status=none | cmp original
  done &
  copier=$!
  for _ in 1 2; do
    wait_until 60 is_writing_again
    rdmarpcctl connections close "$id"
  done
  wait_until 60 is_writing_again
  touch stop
  wait "$copier"
  drop_caches
  [[ $(sha256sum <m/copy) == "$(sha256sum <original)" ]] || fail "the copy differs"
  umount m
  stop_daemon
}

check admin-device-rxe 120 admin_shows_the_device
check admin-close-siw 180 admin_closes_mid_copy

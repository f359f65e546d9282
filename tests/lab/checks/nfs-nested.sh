# shellcheck shell=bash
# The kernel's NFS client on nested file systems, where the kernel's server is no measure.

subvolumes_and_mounts_outlast_a_restart() {
  use_setup rxe
  make_btrfs "$EXPORT"
  btrfs -q subvolume create "$EXPORT/live"
  btrfs -q subvolume create "$EXPORT/live/inner"
  echo first >"$EXPORT/live/file"
  btrfs -q subvolume snapshot -r "$EXPORT/live" "$EXPORT/snapshot"
  make_ext4 "$EXPORT/disk" 4M
  mount --mkdir -t proc proc "$EXPORT/proc"
  local start=(start_daemon --listen "$URL" --listen "tcp://$SERVER_IP:2049" --allow 10.0.0.0/8
    --state-dir "$STATE" --export-with "$EXPORT" 'crossmnt,no_root_squash')
  "${start[@]}"
  mount_nfs mnt noac
  # Equal inode numbers on one device would make `find` see loops, and `diff` equal files.
  diff <(cd mnt && find . | sort) <(cd "$EXPORT" && find . ! -path './proc/*' -o -prune -false | sort)
  # A daemon that inherited these files would wait for itself when it closes them.
  (
    exec 5>>mnt/live/file 6>mnt/disk/file
    touch opened
    wait_until 90 test -e restarted
    echo second >&5
    echo kept >&6
  ) &
  local writer=$!
  wait_until 30 test -e opened
  stop_daemon KILL
  mv "$EXPORT/live" "$EXPORT/renamed"
  "${start[@]}"
  touch restarted
  wait "$writer"
  [[ $(cat "$EXPORT"/{renamed,disk}/file) == $'first\nsecond\nkept' ]] || fail "a write is missing"
  [[ $(<mnt/snapshot/file) == first ]] || fail "the snapshot has changed"
  expect_error 'Read-only file system' touch mnt/snapshot/new
  # The kernel's server refuses this path.
  mount_nfs subvolume '' "$EXPORT/snapshot"
  [[ $(<subvolume/file) == first ]] || fail "the mount of a subvolume leads elsewhere"
  # A reload lets go of nested mounts.
  kill -HUP "$DAEMON_PID"
  wait_until 20 umount "$EXPORT/disk"
}

check nfs-nested 120 subvolumes_and_mounts_outlast_a_restart

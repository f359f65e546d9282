# shellcheck shell=bash
# What the kernel's NFS client is told when an export refuses, or its disk does.

# refused REGEX COMMAND...
refused() {
  local output
  if output=$("${@:2}" 2>&1); then fail "this succeeded: ${*:2}"; fi
  [[ $output =~ $1 ]] || fail "not '$1' from ${*:2}: $output"
}

fill() { dd if=/dev/zero of="$1" bs=256k count="$2" conv=fsync status=none; }

refusals() {
  use_setup siw
  load_modules loop ext4 quota_v2
  mkfs.ext4 -q -m 0 -O quota disk 8M
  mount -o loop,usrquota disk "$EXPORT"
  chmod 1777 "$EXPORT"
  mkdir -m 777 fixed
  echo kept | tee "$EXPORT/roots" >fixed/file
  chmod 600 "$EXPORT/roots"
  "$BUILD/tests/programs/nfs3/workload" quota "$(findmnt -no SOURCE "$EXPORT")" 1001 512
  serve --export-with "$WORK/fixed" ro,no_root_squash
  mount_nfs mnt
  mount_nfs readonly rw "$WORK/fixed"

  refused 'Permission denied' cat mnt/roots
  refused 'not permitted' chmod 666 mnt/roots
  refused 'not permitted' rm -f mnt/roots
  refused 'Read-only' touch readonly/new
  refused 'Read-only' rm -f readonly/file
  refused 'quota exceeded' setpriv --reuid=1001 --regid=1001 --clear-groups \
    dd if=/dev/zero of=mnt/limited bs=256k count=4 conv=fsync
  refused 'No space left' fill mnt/filler 40
  rm mnt/filler
  fill mnt/fits 4
  [[ $(stat -c %U mnt/fits) == nobody ]] || fail "root was not squashed"
  [[ $(cat "$EXPORT/roots" fixed/*) == $'kept\nkept' ]] || fail "a refusal changed something"
}

# The disk takes writes into the page cache, and fails when they are flushed.
failing_disk() {
  use_setup siw
  load_modules loop ext4
  mount --mkdir -t tmpfs -o size=6m none thin
  mkfs.ext4 -q -O ^has_journal thin/disk 64M
  mount -o loop thin/disk "$EXPORT"
  serve --no-root-squash
  mount_nfs mnt
  refused 'Input/output error|No space left' fill mnt/lost 32
  grep -q 'cannot flush' "$DAEMON_LOG" || fail "the failure was not logged"
}

write_to_5() { dd if=/dev/zero bs=16k count=1 conv=fsync status=none >&5; }

# The reply invalidates the call's Read chunk, and is short enough for siw's inline data.
stale_write() {
  use_setup siw
  serve --no-root-squash
  mount_nfs mnt
  exec 5>mnt/gone
  rm "$EXPORT/gone"
  refused 'Stale file handle' write_to_5
  exec 5>&-
  umount mnt
  stop_daemon
  expect_counter remote_invalidations 1
  expect_counter connection_faults 0 0
}

check nfs-stale-write 90 stale_write
check nfs-refusals 90 refusals
check nfs-failing-disk 90 failing_disk

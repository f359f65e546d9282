# shellcheck shell=bash disable=SC2034,SC2154
# The kernel's NFS client on exports that are not of a local directory.

# mount_memory DEVICE SIZE
mount_memory() {
  use_setup "$1"
  serve --export-with /scratch "backend=memory,size=$2,no_root_squash"
  mount_nfs mnt '' /scratch
}

memory_holds_data() {
  mount_memory rxe 16MiB
  local job=(--directory=mnt --verify=crc32c --verify_fatal=1 --verify_state_save=0 --randseed=1
    --thread --rw=randwrite --bs_unaligned --offset=4099 --size=3m --minimal --stonewall
    --name=direct --direct=1 --bsrange=1021-70001 --ioengine=libaio --iodepth=4
    --name=buffered --bsrange=1021-70001 --end_fsync=1 --name=large --direct=1 --bs=1048577)
  fio "${job[@]}" >/dev/null
  tar -C "$SOURCE" -cf tree.tar base rpc
  tar -C mnt -xf tree.tar
  sha256sum mnt/*.0 >sums
  # A new mount has nothing in its cache.
  umount mnt
  mount_nfs mnt '' /scratch
  sha256sum --quiet --check sums
  tar -C mnt -df tree.tar

  expect_error 'No space left' dd if=/dev/zero of=mnt/full bs=1M count=17 oflag=direct status=none
  rm mnt/full
  echo again >mnt/small
  stop_daemon
  serve --export-with /scratch backend=memory,size=16MiB
  expect_error 'Stale file handle' mkdir mnt/new
}

memory_is_like_a_local_directory() {
  local workload=$BUILD/tests/programs/nfs3/workload
  mount_memory siw 64MiB
  make_ext4 local 64M
  mkdir mnt/top
  chown nobody: local mnt/top
  "${AS_USER[@]}" "$workload" random local 3 1000 >local.txt
  "${AS_USER[@]}" "$workload" random mnt/top 3 1000 >nfs.txt
  diff local.txt nfs.txt
  drop_caches
  diff -r --no-dereference local mnt/top
  (($(grep -c ': ok' nfs.txt) > 250)) || fail "too few operations succeeded to show anything"
}

# tests/install builds the same source against the installed library.
an_archive_is_read() {
  # shellcheck source=tests/install/lib.sh
  source "$SOURCE/tests/install/lib.sh"
  use_setup rxe
  make_archive "$SOURCE/base"
  start_example env "TARFS_STATE=$STATE" "$BUILD/tests/install/tarfs" tree.tar "$GUEST_IP" \
    "$URL" "tcp://$GUEST_IP:2049"
  mount_nfs mnt '' /tar
  diff -r --no-dereference tree mnt
  tar -C mnt -df tree.tar
  expect_error 'Read-only file system' touch mnt/new
  umount mnt
  stop_example
}

check nfs-memory-data 120 memory_holds_data
check nfs-memory-random 120 memory_is_like_a_local_directory
check nfs-tar-example 90 an_archive_is_read

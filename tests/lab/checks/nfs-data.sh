# shellcheck shell=bash disable=SC2034
# Real work through the kernel's NFS client, on RDMA. The verify_ functions work on mnt, where
# $EXPORT is mounted, and gateway.sh uses them too.

workload=/run/lab/build/tests/programs/nfs3/workload
# The words before fio, for a daemon that lets only one user write.
WRITER=()

# mount_ext4 DEVICE [ARGUMENT...]: serves a new ext4 in the guest, and mounts it on mnt.
mount_ext4() {
  use_setup "$1"
  make_ext4 "$EXPORT" 128M
  serve "${@:2}"
  mount_nfs mnt
}

fio_verifies() {
  use_both_processors
  mount_ext4 "$1" --no-root-squash
  verify_fio mount_nfs mnt
}

# verify_fio COMMAND...: the command mounts mnt again.
verify_fio() {
  grep -q " $WORK/mnt .*rsize=1048576,wsize=1048576" /proc/mounts || fail "transfers are not 1 MiB"
  local common=(--verify=crc32c --verify_fatal=1 --verify_state_save=0 --randseed=1 --thread
    --rw=randwrite --bs_unaligned --offset=4099 --size=3m --minimal --stonewall)
  local jobs=(--name=direct --direct=1 --bsrange=1021-70001 --ioengine=libaio --iodepth=4
    --name=buffered --bsrange=1021-70001 --end_fsync=1
    --name=large --direct=1 --bs=1048577)
  "${WRITER[@]}" fio --directory=mnt "${common[@]}" "${jobs[@]}" >/dev/null
  # What the client verified from its own cache must be on the disk too, and come back from there.
  local file
  for file in mnt/*; do cmp "$file" "$EXPORT/${file#mnt/}"; done
  umount mnt
  "$@"
  cmp mnt/buffered.0.0 "$EXPORT/buffered.0.0"
}

# The client moves from inline to chunks between 3,600 and 4,000 bytes, depending on the device.
every_length() {
  use_setup "$1"
  serve --no-root-squash
  mount_nfs mnt
  "$workload" lengths mnt "$EXPORT" 3500 4200
  umount mnt
  stop_daemon
  expect_counter read_chunks 100 650
  expect_counter write_chunks 100 650
}

source_tree() {
  use_setup host
  serve --no-root-squash
  mount_nfs mnt
  verify_tree drop_caches include scripts xprt
}

# verify_tree FORGET [FOLDER...]: with base, rpc and these folders of our own source. The command
# FORGET empties the client's caches.
verify_tree() {
  local forget=$1 folders=(base rpc "${@:2}")
  tar -C "$SOURCE" -cf tree.tar "${folders[@]}"
  mkdir mnt/tree
  tar -C mnt/tree -xf tree.tar
  ln -s base/fd.h mnt/tree/soft
  ln mnt/tree/base/fd.h mnt/tree/hard
  "$forget"
  tar -C mnt/tree -df tree.tar
  on_host diff -r "$SOURCE/${folders[-1]}" "$EXPORT/tree/${folders[-1]}"

  export HOME=$WORK
  git config --global user.name Test
  git config --global user.email test@example.org
  mkdir origin
  tar -C origin -xf tree.tar base
  git -C origin init -q
  git -C origin add .
  git -C origin commit -qm First
  git clone -q "file://$WORK/origin" mnt/clone
  cp -a mnt/tree/{rpc,soft,hard} mnt/clone
  git -C mnt/clone add .
  git -C mnt/clone commit -qm Second
  "$forget"
  git -C mnt/clone fsck --strict
  [[ -z $(git -C mnt/clone status --porcelain) ]] || fail "the clone differs from its commit"
}

# like_a_local_directory root|user SEED
like_a_local_directory() {
  use_setup siw
  make_ext4 "$EXPORT" 64M
  serve_as "$1"
  mount_nfs mnt
  verify_random "$2"
}

# verify_random SEED
verify_random() {
  make_ext4 local 64M
  chown nobody: local
  "${AS_USER[@]}" "$workload" random local "$1" 1000 >local.txt
  "${AS_USER[@]}" "$workload" random mnt "$1" 1000 >nfs.txt
  diff local.txt nfs.txt
  diff -r --no-dereference local "$EXPORT"
  (($(grep -c ': ok' nfs.txt) > 250)) || fail "too few operations succeeded to show anything"
}

# all_data SETUP root|user SEED
all_data() {
  use_setup "$1"
  if [[ $SERVER_SIDE == guest ]]; then make_ext4 "$EXPORT" 64M; fi
  serve_as "$2"
  mount_nfs mnt
  WRITER=("${AS_USER[@]}")
  verify_random "$3"
  "${WRITER[@]}" find mnt -mindepth 1 -type d -exec chmod 700 {} \;
  "${WRITER[@]}" find mnt -mindepth 1 -delete
  verify_fio mount_nfs mnt
  "${WRITER[@]}" "$workload" lengths mnt "$EXPORT" 3500 4200
  umount mnt
  stop_daemon
  expect_counter read_chunks 100
  expect_counter write_chunks 100
  expect_counter rdma_errors 0 0
  expect_counter connection_faults 0 0
}

has_grown() { (($(stat -c %s "$1" 2>/dev/null || echo 0) > 0)); }

# survives_a_kill root|user DEVICE
survives_a_kill() {
  use_setup "$2"
  make_ext4 "$EXPORT" 64M
  mkdir -p "$EXPORT/a/b"
  serve_as "$1"
  mount_nfs mnt
  head -c 24M /dev/urandom >original
  mkfifo gate
  # The gate holds back the end, so the kill always falls within the copy. Past this much dirty
  # data the client starts sending, as unstable writes. The file is created read-only.
  local ratio
  ratio=$(</proc/sys/vm/dirty_background_ratio)
  echo 1000000 >/proc/sys/vm/dirty_background_bytes
  cat <(head -c 20M original) gate <(tail -c 4M original) |
    (umask 222 && exec "${AS_USER[@]}" dd of=mnt/a/b/copy bs=64k conv=excl,fsync status=none) &
  local copy=$!
  wait_until 30 has_grown "$EXPORT/a/b/copy"
  stop_daemon KILL
  echo "$ratio" >/proc/sys/vm/dirty_background_ratio
  mv "$EXPORT/a" "$EXPORT/moved"
  echo 2 >/proc/sys/vm/drop_caches
  serve
  : >gate
  wait "$copy"
  cmp original "$EXPORT/moved/b/copy"
  [[ $(stat -c %a "$EXPORT/moved/b/copy") == 444 ]] || fail "the file is no longer read-only"
}

# Each removal takes the emulated client milliseconds, so the host suite has the full-sized case.
deleted_while_listed() {
  use_setup host
  on_host "$workload" populate "$EXPORT/many" 3000 3
  serve --no-root-squash
  mount_nfs mnt
  "$workload" delete mnt/many 3000
  rmdir mnt/many
}

check nfs-fio-rxe 120 fio_verifies rxe
check nfs-lengths-rxe 90 every_length rxe
long_check nfs-lengths-siw 90 every_length siw
check nfs-source-tree 240 source_tree
check nfs-random-root 120 like_a_local_directory root 1
long_check nfs-random-user 120 like_a_local_directory user 2
check nfs-kill-root 120 survives_a_kill root rxe
check nfs-kill-user 120 survives_a_kill user siw
check nfs-delete-while-listing 180 deleted_while_listed

check nfs4-kill-root 120 on_version 4.2 survives_a_kill root rxe
long_check nfs4-kill-user 120 on_version 4.1 survives_a_kill user siw
long_check nfs4-source-tree 240 on_version 4.2 source_tree
long_check nfs4-delete-while-listing 180 on_version 4.1 deleted_while_listed
check_version_4 data 240 4.2-host-user all_data

# shellcheck shell=bash
# Which version a mount gets, over which connections, and what the kernel's client can do on 4.2.
# shellcheck source=tests/lab/locks.sh
source "$(dirname "${BASH_SOURCE[0]}")/../locks.sh"

# mounts_as VERSION PROTOCOL FOLDER [OPTION...]
mounts_as() {
  mount --mkdir -t nfs "${@:4}" "$SERVER_IP:$3" mnt
  grep " $WORK/mnt .*vers=$1,.*proto=$2," /proc/mounts || fail "it is not version $1 on $2"
  flock -n mnt/file sh -c "echo $1 $2 >mnt/file"
  expect_answer "$1 $2" cat "$3/file"
  umount mnt
}

plain_mounts() {
  use_setup "$1"
  local trusting=$EXPORT.trusting
  mkdir "$trusting"
  load_modules rpcrdma nfsv3 nfsv4
  start_statd first
  serve --no-root-squash --export-with "$trusting" insecure_rdma
  mounts_as 4.2 rdma "$trusting" -o rdma
  mounts_as 4.2 tcp "$EXPORT"
  if logged 'refused a call'; then fail "a mount was refused on its way"; fi
  if mount -t nfs -o vers=4.2,rdma,retry=0 "$SERVER_IP:$EXPORT" mnt; then
    fail "a secure export serves version 4 on RDMA"
  fi
  logged "refused a call .*'insecure_rdma'"
  # The guest's lockd takes the daemon's place in rpcbind for a moment, unless it has started before.
  if [[ $SERVER_SIDE == guest ]]; then
    mount --mkdir -t nfs -o vers=3 "$SERVER_IP:$trusting" earlier
    wait_until 20 logged 'took NLM version 4'
    wait_until 20 lock_manager_is_on 2049
  fi
  mounts_as 3 rdma "$EXPORT" -o rdma
  if [[ $SERVER_SIDE == guest ]]; then umount earlier; fi
  stop_daemon
}

# busy_connections COUNT FILTER: exactly that many have carried data both ways, and meet the filter.
busy_connections() {
  head -c 2M /dev/urandom >original
  dd if=original of=mnt/file bs=2M oflag=direct status=none
  dd if=mnt/file bs=2M iflag=direct status=none | cmp original
  rdmarpcctl --json connections | jq -e "[.connections[] | select(.calls >= 10)] |
    length == $1 and ($2)" >/dev/null || fail "not $1 such connections: $(rdmarpcctl connections)"
}

several_links() {
  local other=10.89.0.1 sizes=rsize=65536,wsize=65536
  use_both_processors
  use_setup "$1"
  ip link add dummy1 mtu 9000 up type dummy
  ip address add "$other/24" dev dummy1
  add_device "$1" dummy1 r1
  serve --no-root-squash --admin auto --listen "rdma://$other" --shards 2

  echo "A mount through a second address joins the session of the first."
  mount_nfs mnt "max_connect=2,$sizes"
  SERVER_IP=$other mount_nfs again "max_connect=2,$sizes"
  busy_connections 2 'map(.device) | sort == ["r0", "r1"]'
  umount again mnt

  echo "Linux 6.1 heeds nconnect for version 4 only on TCP."
  local transport=rdma port=20049
  if [[ $(uname -r) == 6.1.* ]]; then transport=tcp port=2049; fi
  mount -t nfs -o "vers=$NFS_VERSION,proto=$transport,port=$port,nconnect=3,$sizes" \
    "$SERVER_IP:$EXPORT" mnt
  busy_connections 3 "all(.transport == \"$transport\")"
  umount mnt
  stop_daemon
  expect_counter connection_faults 0 0
}

holds_no_removed_file() { [[ $(readlink "/proc/$DAEMON_PID/fd/"*) != *"$EXPORT/"*'(deleted)'* ]]; }

# A client renames a file that it has open itself, so the removals come from elsewhere.
removed_while_open() {
  use_setup siw
  make_ext4 "$EXPORT" 8M
  echo first | tee "$EXPORT"/{locally,by-version-3} >/dev/null
  serve --no-root-squash
  mount_nfs mnt
  NFS_VERSION=3 mount_nfs other
  # shellcheck disable=SC2094 # Each file is written before it is read.
  exec 5>>mnt/locally 6<mnt/locally 7>>mnt/by-version-3 8<mnt/by-version-3
  rm "$EXPORT/locally" other/by-version-3
  expect_answer '' ls -A "$EXPORT"
  dd conv=fsync status=none <<<second >&5
  dd conv=fsync status=none <<<second >&7
  expect_answer $'first\nsecond' dd iflag=direct status=none <&6
  expect_answer $'first\nsecond' dd iflag=direct status=none <&8
  if holds_no_removed_file; then fail "the daemon's descriptors show no such file"; fi
  exec 5>&- 6<&- 7>&- 8<&-
  wait_until 30 holds_no_removed_file
  umount mnt other
  stop_daemon
}

# extents_of FILE: where its first data begins, and the hole after that.
extents_of() {
  python3 -ISc 'import os, sys
file = os.open(sys.argv[1], os.O_RDONLY)
data = os.lseek(file, 0, os.SEEK_DATA)
print(data, os.lseek(file, data, os.SEEK_HOLE))' "$1"
}

kib_of() { echo $(($(stat --cached=never -c %b "$1") / 2)); }

# additions SETUP btrfs|memory
additions() {
  local operation value
  use_setup "$1"
  if [[ $2 == btrfs ]]; then make_btrfs "$EXPORT"; fi
  serve --no-root-squash --export-with /scratch backend=memory,size=16MiB,no_root_squash,insecure_rdma
  if [[ $2 == btrfs ]]; then mount_nfs mnt; else mount_nfs mnt '' /scratch; fi

  fallocate --length 1M mnt/reserved
  (($(kib_of mnt/reserved) >= 1024)) || fail "no space was reserved"
  cmp mnt/reserved <(head -c 1M /dev/zero)

  head -c 1M /dev/urandom >original
  cp original mnt/file
  cp --reflink=never mnt/file mnt/sparse
  for value in mnt/sparse original; do
    fallocate --punch-hole --length 256K "$value"
    fallocate --punch-hole --offset 512K --length 256K "$value"
  done
  expect_answer 512 kib_of mnt/sparse
  expect_answer '262144 524288' extents_of mnt/sparse
  dd if=mnt/sparse bs=1M iflag=direct status=none | cmp original

  echo "A copy moves no data through the client."
  value=$(calls_of mnt WRITE)
  python3 -ISc 'import os
source, target = os.open("mnt/file", os.O_RDONLY), os.open("mnt/copy", os.O_WRONLY | os.O_CREAT)
assert os.copy_file_range(source, target, 500001, 1001, 7) == 500001'
  cmp --ignore-initial=1001:7 --bytes=500001 mnt/file mnt/copy
  expect_answer 500008 stat -c %s mnt/copy
  if [[ $2 == btrfs ]]; then
    cp --reflink=always mnt/file mnt/clone
    cmp "$EXPORT"/{file,clone}
  else
    expect_error 'not supported' cp --reflink=always mnt/file mnt/clone
  fi
  expect_answer "$value" calls_of mnt WRITE

  printf -v value '%03000d' 7
  setfattr -n user.short -v one mnt/file
  setfattr -n user.long -v "$value" mnt/file
  setfattr -n user.gone -v two mnt/file
  setfattr -x user.gone mnt/file
  for operation in ALLOCATE DEALLOCATE SEEK COPY CLONE SETXATTR REMOVEXATTR; do
    has_called mnt "$operation" 1 || fail "the client sent no $operation"
  done
  # A new mount has nothing in its cache.
  umount mnt
  if [[ $2 == btrfs ]]; then mount_nfs mnt; else mount_nfs mnt '' /scratch; fi
  printf '%s\n' "user.long=\"$value\"" 'user.short="one"' >attributes
  getfattr -d mnt/file | grep ^user | diff attributes -
  if [[ $2 == btrfs ]]; then getfattr -d export/file | grep ^user | diff attributes -; fi
  umount mnt
  stop_daemon
  expect_counter rdma_errors 0 0
  expect_counter connection_faults 0 0
}

check nfs4-plain-mounts-host 120 plain_mounts host
long_check nfs4-plain-mounts-rxe 120 plain_mounts rxe
check nfs4-links-rxe 120 on_version 4.2 several_links rxe
long_check nfs4-links-siw 120 on_version 4.1 several_links siw
check nfs4-removed-while-open 120 on_version 4.1 removed_while_open
check nfs4-additions-btrfs 120 on_version 4.2 additions rxe btrfs
long_check nfs4-additions-memory 120 on_version 4.2 additions host memory

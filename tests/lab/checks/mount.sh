# shellcheck shell=bash
# The kernel's NFS/RDMA client mounts rdmarpcd.
# shellcheck source=tests/lab/locks.sh
source "$(dirname "${BASH_SOURCE[0]}")/../locks.sh"

# round_trip FOLDER BYTES: through the mount on FOLDER.
round_trip() {
  head -c "$2" /dev/urandom >original
  cp original "$1/file"
  sync "$1/file"
  # This drops the cached pages of one file, and spares those of the guest's programs.
  dd if="$1/file" iflag=nocache count=0 status=none
  cmp original "$1/file"
}

mount_and_use() {
  local size=20000003
  use_setup "$1"
  mkdir "$EXPORT/many"
  on_server bash -c "cd $EXPORT/many && touch a-name-of-some-length-{1..500}"
  serve --no-root-squash
  echo "rdmarpcd listens on $URL. Linux $(uname -r) mounts it:"
  mount_nfs mnt
  grep " $WORK/mnt .*proto=rdma" /proc/mounts

  round_trip mnt "$size"
  cmp original "$EXPORT/file"
  echo "Wrote $size bytes, dropped the cache and read them back equal."
  diff <(printf 'a-name-of-some-length-%s\n' {1..500} | sort) <(ls mnt/many)
  echo "Listed 500 files."
  umount mnt

  stop_daemon
  echo "The server's counters:"
  expect_counter read_chunk_bytes $((size - 4096))
  expect_counter write_chunk_bytes $((size - 4096))
  expect_counter reply_chunks 1
  expect_counter remote_invalidations 1
  expect_counter rdma_errors 0 0
  expect_counter connection_faults 0 0
}

without_invalidation() {
  use_setup rxe
  serve --no-root-squash --no-remote-invalidation
  mount_nfs mnt
  round_trip mnt 300001
  umount mnt
  stop_daemon
  expect_counter write_chunks 1
  expect_counter remote_invalidations 0 0
}

# siw never asks for CRC. The flag is in the byte after the 16 of the MPA Reply's key.
with_required_crc() {
  local flags='tcp[((tcp[12] & 0xf0) >> 2) + 16]' key='tcp[((tcp[12] & 0xf0) >> 2):4]' tcpdump
  use_setup host
  # Without a portmapper to ask, umount adds no connections to those that are counted below.
  serve --no-root-squash --crc on --no-rpcbind
  timeout 40 tcpdump --immediate-mode -n -Z root -i eth0 -c 1 \
    "src port 20049 and $key = 0x4d504120 and $flags & 0x40 != 0" 2>tcpdump.log &
  tcpdump=$!
  wait_until 20 grep -qs 'listening on' tcpdump.log
  mount_nfs mnt
  wait "$tcpdump" || fail "the server did not require CRC"
  round_trip mnt 5000003
  umount mnt
  stop_daemon
  # A mount makes two, and a CRC that siw refused would make more.
  expect_counter connections_opened 1 2
  expect_counter connection_faults 0 0
}

several_connections() {
  use_setup rxe
  serve --no-root-squash
  mount_nfs mnt nconnect=4,rsize=65536,wsize=65536
  round_trip mnt 1000003
  wait_until 5 holds_at_least qp 4
  umount mnt
  stop_daemon
  expect_counter connection_faults 0 0
}

# mount_as_told SETUP ADDRESS: with the command that the daemon prints.
mount_as_told() {
  local command
  use_setup "$1"
  # The service manager of a real client starts these for a mount of version 3.
  start_statd first
  start_daemon --listen "$SCHEME://$2" --listen "tcp://$2" --allow fd00::/8 --allow 10.0.0.0/8 \
    --state-dir "$STATE" --export "$EXPORT" --no-root-squash
  command=$(grep 'mount -t nfs.*proto=rdma.* /mnt$' "$DAEMON_LOG")
  echo "$command"
  mkdir mnt
  eval "${command% /mnt} mnt"
  round_trip mnt 300001
  umount mnt
  if [[ $1 != host ]]; then rdmarpc bench "rdma://$2" --op write --size 100000 --seconds 0.2 --verify; fi
  stop_daemon
  expect_counter write_chunk_bytes 300001
}

check_on_devices mount 180 mount_and_use
check mount-host 180 mount_and_use host
check mount-without-invalidation 60 without_invalidation
check mount-crc 120 with_required_crc
check mount-nconnect 60 several_connections
check ipv6-rxe 120 mount_as_told rxe "[$GUEST_IP6]"
long_check ipv6-siw 120 mount_as_told siw "[$GUEST_IP6]"
check ipv6-host 120 mount_as_told host "[$HOST_IP6]"

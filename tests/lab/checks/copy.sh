# shellcheck shell=bash
# rdmarpc put and get against the kernel's NFS/RDMA server.

# copy_both_ways URL RUNNER [OPTION...]: RUNNER runs the client on its side.
copy_both_ways() {
  local url=$1$WORK/export runner=$2 size
  mkdir export
  start_kernel_server "$WORK/export"
  # Inline, and in several chunks with a ragged end.
  for size in 1001 3000003; do
    head -c "$size" /dev/urandom >"$SHARED/original"
    "$runner" rdmarpc put "${@:3}" "$SHARED/original" "$url/$size"
    cmp "$SHARED/original" "export/$size"
    "$runner" rdmarpc get "${@:3}" "$url/$size" "$SHARED/copy-$size"
    cmp "$SHARED/original" "$SHARED/copy-$size"
  done
  touch export/a-name-of-some-length-{1..200}
  diff <(ls export) <("$runner" rdmarpc ls "${@:3}" "$url" | awk '{ print $NF }' | sort)
}

copy_on_device() {
  add_device "$1"
  copy_both_ways "rdma://$GUEST_IP" command
}

copy_from_host() {
  add_device siw eth0
  copy_both_ways "rdma+tcp://$GUEST_ETH_IP" on_host --crc "$1"
}

# Over RDMA in one direction, and by the spelling of mount in the other.
copy_trees() {
  # shellcheck source=tests/cmd/sample_tree.sh
  source "$SOURCE/tests/cmd/sample_tree.sh"
  add_device rxe
  make_ext4 export 32M
  start_kernel_server "$WORK/export"
  local at=$GUEST_IP:$WORK/export
  make_sample_tree tree
  rdmarpc mkdir -p "$at/a/b"
  rdmarpc put -r tree "rdma://$GUEST_IP$WORK/export/a/b"
  rdmarpc get -r "$at/a/b/tree" back
  same_trees tree export/a/b/tree
  same_trees tree back
  echo piped | rdmarpc put - "$at/a/piped"
  [[ $(rdmarpc get "$at/a/piped" -) == piped ]]
  rdmarpc rm -r "$at/a"
  [[ -z $(ls -A export) ]]
}

check copy-trees 120 copy_trees
check copy-rxe 120 copy_on_device rxe
long_check copy-siw 120 copy_on_device siw
check copy-host-crc 120 copy_from_host on
long_check copy-host-no-crc 120 copy_from_host off

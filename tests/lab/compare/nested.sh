# shellcheck shell=bash disable=SC2034,SC2153 # compare.sh uses and sets the variables
# Mounts and subvolumes within an export. See tests/lab/checks/compare.sh.
# shellcheck source=tests/lab/acls.sh
source "$SOURCE/tests/lab/acls.sh"

# entry PATH OPTIONS
entry() { echo "$1 10.0.0.0/8(insecure,no_root_squash,no_subtree_check,$2)" >>"$EXPORTS_FILE"; }

prepare() {
  local folder
  for folder in "$EXPORT"/{unexported,hidden,shown} "$EXPORT".cross{,/own}; do
    make_ext4 "$folder" 4M
  done
  make_btrfs "$EXPORT.cross/pool"
  btrfs -q subvolume create "$EXPORT.cross/pool/subvolume"
  make_ext4 "$EXPORT.cross/pool/deep" 4M
  for folder in "$EXPORT"/{unexported,hidden,shown} "$EXPORT".cross/{own,pool{,/subvolume,/deep}}; do
    echo "in ${folder##*/}" >"$folder/file"
  done
  entry "$EXPORT/hidden" rw
  entry "$EXPORT/shown" ro,nohide
  entry "$EXPORT.cross" rw,crossmnt
  entry "$EXPORT.cross/own" ro
  DAEMON_EXPORTS=(--exports-file "$EXPORTS_FILE")
}

# mounts PATH: whether it can be mounted, and what is there.
mounts() {
  if mount --mkdir -t nfs -o vers=3,rdma,retry=0 "$SERVER_IP:$1" probe 2>/dev/null; then
    echo "$1: $(<probe/file)"
    umount probe
  else
    echo "$1: refused"
  fi
}

cases() {
  mount --mkdir -t nfs -o vers=3,rdma "$SERVER_IP:$EXPORT.cross" cross
  # The roots of the exports have equal inode numbers, which `find` takes for a loop.
  local path
  shopt -s globstar
  for path in {first,cross}/**; do
    if [[ -d $path ]]; then echo "$path"; else echo "$path: $(<"$path")"; fi
  done
  attempt touch first/shown/new cross/own/new
  attempt touch cross/pool/{new,subvolume/new,deep/new}
  attempt ln cross/pool/file cross/link
  attempt mv cross/pool/new cross/pool/deep/moved
  (cd "$EXPORT.cross" && ls pool/{subvolume,deep})
  echo "devices: $(stat -c %d {first{,/shown},cross{,/own,/pool,/pool/deep}}/. | sort -u | wc -l)"
  mounts "$EXPORT/unexported"
  mounts "$EXPORT/hidden"
  mounts "$EXPORT.cross/pool/deep"
  umount -R cross
  umount first/shown
}

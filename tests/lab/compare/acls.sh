# shellcheck shell=bash disable=SC2034,SC2153 # compare.sh uses and sets the variables
# ACLs, also on a file system that has none. See tests/lab/checks/compare.sh.
# shellcheck source=tests/lab/acls.sh
source "$SOURCE/tests/lab/acls.sh"

prepare() {
  make_btrfs "$EXPORT.plain" noacl
  echo "$EXPORT.plain 10.0.0.0/8(rw,insecure,no_root_squash,no_subtree_check,fsid=7)" >>"$EXPORTS_FILE"
  DAEMON_EXPORTS=(--exports-file "$EXPORTS_FILE")
}

cases() {
  acl_cases first
  mount --mkdir -t nfs -o vers=3,rdma "$SERVER_IP:$EXPORT.plain" plain
  (umask 027 && : >plain/file && mkdir plain/folder)
  attempt setfacl -m u:1002:r plain/file
  attempt setfacl -m o::r plain/file
  attempt setfacl -d -m o::r plain/folder
  attempt cp -a "$EXPORTS_FILE" plain/copy
  attempt cp -a "$WORK/acl-source/private" plain/private
  getfacl -n plain/*
  umount plain
}

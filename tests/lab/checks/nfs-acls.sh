# shellcheck shell=bash
# ACLs through the kernel's NFS client must be as on a local file system.
# shellcheck source=tests/lab/acls.sh
source "$(dirname "${BASH_SOURCE[0]}")/../acls.sh"

acls_are_like_local_ones() {
  use_setup rxe
  chmod 755 "$WORK"
  mount --mkdir -t tmpfs tmpfs local
  mount -t tmpfs tmpfs "$EXPORT"
  serve --no-root-squash --export-with /scratch backend=memory,size=8MiB,no_root_squash
  mount_nfs directory
  mount_nfs memory '' /scratch
  for place in local directory memory; do
    long_acl_cases "$place" >"$place.txt"
  done
  diff local.txt directory.txt
  # compare-acls runs these on an exported directory.
  acl_cases local >>local.txt
  acl_cases memory >>memory.txt
  cat local.txt
  grep -q '^failed: user 1003 2001 cat' local.txt || fail "the cases show no refusal"
  diff local.txt memory.txt
}

tshark_reads_acls() {
  use_setup siw
  serve --no-root-squash
  mount_nfs mnt proto=tcp,port=2049
  tcpdump -i lo -U --immediate-mode -Z root -w acl.pcap port 2049 2>tcpdump.log &
  local capture=$!
  wait_until 30 grep -q listening tcpdump.log
  mkdir mnt/folder
  setfacl -m u:1002:rx,d:g:2003:rwx mnt/folder
  getfacl mnt/folder
  mkdir mnt/last-call
  wait_until 30 grep -q last-call acl.pcap
  kill "$capture"
  wait "$capture"
  install -m 644 acl.pcap "$SHARED/acl.pcap"
  on_host tshark -r "$SHARED/acl.pcap" -d tcp.port==2049,rpc -Y 'nfsacl && rpc.msgtyp == 1' \
    -T fields -e nfsacl.procedure_v3 -e nfsacl.aclcnt -e nfsacl.dfaclcnt -e nfsacl.aclent.uid \
    -e _ws.malformed | tee fields
  grep -q $'^1\t5\t5\t0,1002,0,0,0,0,0,2003,0,0\t$' fields || fail "tshark found no such GETACL"
  grep -q $'^2\t' fields || fail "tshark found no SETACL"
  if grep -qi malformed fields; then fail "tshark found a malformed reply"; fi
}

check nfs-acls 180 acls_are_like_local_ones
check nfs-acls-tshark 90 tshark_reads_acls

# shellcheck shell=bash
# Registration with rpcbind (RFC 8166 5, RFC 5665 5.2.3), and mounts that rely on it and on MOUNT
# over TCP (RFC 8267 4.2, 5.1).

# expect_entries TEXT: the netid and port bytes of each entry for NFS version 3, and for MOUNT.
expect_entries() {
  local all program found
  all=$(rpcinfo 127.0.0.1)
  for program in 100003 100005; do
    found=$(awk -v program=$program '$1 == program && $2 == 3 {
      count = split($4, part, "."); print $3 ":" part[count - 1] * 256 + part[count] }' <<<"$all" |
      sort | xargs)
    [[ $found == "$1" ]] || fail "program $program has '$found', not '$1'"
  done
}

serve_on() {
  start_daemon --listen "tcp://$GUEST_IP:$1" --listen "rdma://$GUEST_IP:$2" --allow 10.0.0.0/8 \
    --state-dir "$STATE" --export "$EXPORT" --no-root-squash "${@:3}"
}

registration() {
  use_setup rxe
  load_modules rpcrdma nfsv3 nfsv4
  start_rpcbind
  serve_on 2049 20049 --listen "tcp://[$GUEST_IP6]:2049" --listen "rdma://[$GUEST_IP6]:20049"
  local all='rdma6:20049 rdma:20049 tcp6:2049 tcp:2049'
  expect_entries "$all"
  showmount -e "$GUEST_IP" | grep "^$EXPORT "

  # With no ports, the client asks rpcbind. On RDMA it has first been refused version 4.
  echo hello >"$EXPORT/file"
  local options
  for options in proto=rdma vers=3,proto=tcp; do
    mount --mkdir -t nfs -o "$options,nolock,retry=0" "$GUEST_IP:$EXPORT" mnt
    grep " $WORK/mnt .*vers=3.*${options#*,}" /proc/mounts
    [[ $(<mnt/file) == hello ]]
    flock -n mnt/file true
    umount mnt
  done

  # A second server leaves a live one's entries alone, also when it exits.
  local first=$DAEMON_PID first_job=$DAEMON_JOB
  serve_on 3000 3001
  grep 'another server' "$DAEMON_LOG"
  stop_daemon
  expect_entries "$all"

  # Those of a dead one are replaced, from other ports or from the same.
  DAEMON_PID=$first DAEMON_JOB=$first_job stop_daemon KILL
  serve_on 3000 3001
  expect_entries 'rdma:3001 tcp:3000'
  stop_daemon KILL
  serve_on 3000 3002
  expect_entries 'rdma:3002 tcp:3000'
  stop_daemon
  expect_entries ''
}

check nfs-rpcbind 120 registration

# shellcheck shell=bash
# The same cases must give the same results on the kernel's server and on ours.
#
# Each file tests/lab/compare/NAME.sh is the check compare-NAME. It defines
#   cases     It prints its results, and runs once for each server, in $WORK. $EXPORT is mounted on
#             `first` over RDMA, and on `second` for the client that "${ON_SECOND[@]}" leads to.
#   prepare   Optional. It runs before each server starts, with $EXPORT a new, empty ext4. It may
#             rewrite $EXPORTS_FILE, which the kernel's server reads, and set DAEMON_EXPORTS to the
#             arguments that make rdmarpcd serve the same.
#   finish    Optional. It runs after each server has stopped.
# shellcheck source=tests/lab/locks.sh
source "$(dirname "${BASH_SOURCE[0]}")/../locks.sh"

start_kernel() {
  load_modules nfsd rpcrdma
  mountpoint -q /proc/fs/nfsd || mount -t nfsd nfsd /proc/fs/nfsd
  : >/var/lib/nfs/etab
  reload_kernel
  rpc.mountd --foreground --port 20048 &
  MOUNTD=$!
  rpc.nfsd --no-nfs-version 4 4
  echo 'rdma 20049' >/proc/fs/nfsd/portlist
  echo Y >/proc/fs/lockd/nlm_end_grace
  echo Y >/proc/fs/nfsd/v4_end_grace
  wait_until 30 rpcinfo -T tcp "$SERVER_IP" mountd 3 &>/dev/null
}

stop_kernel() {
  kill "$MOUNTD"
  wait "$MOUNTD" || true
  echo 0 >/proc/fs/nfsd/threads
  : >/etc/exports
  exportfs -ua
  exportfs -f
}

start_ours() {
  start_daemon --listen "$URL" --listen "tcp://$SERVER_IP:2049" --state-dir "$STATE" \
    "${DAEMON_EXPORTS[@]}"
}

stop_ours() { stop_daemon; }

reload_kernel() {
  cp "$EXPORTS_FILE" /etc/exports
  exportfs -ra
}

reload_ours() { kill -HUP "$DAEMON_PID"; }

# For `cases`: has the running server read $EXPORTS_FILE again.
reload_server() { "reload_$server"; }

prepare() { :; }
finish() { :; }

compare_servers() {
  # shellcheck source=/dev/null
  source "$SOURCE/tests/lab/compare/$1.sh"
  use_setup rxe
  start_statd first
  add_second_client
  local server
  for server in kernel ours; do
    EXPORT=$WORK/$server/export EXPORTS_FILE=$WORK/$server/exports
    make_ext4 "$EXPORT" 32M
    echo "$EXPORT 10.0.0.0/8(rw,insecure,no_root_squash,no_subtree_check)" >"$EXPORTS_FILE"
    DAEMON_EXPORTS=(--allow 10.0.0.0/8 --export-with "$EXPORT" 'insecure,no_root_squash')
    prepare
    "start_$server"
    mount_both "$SERVER_IP"
    # The first mount has started the guest's lockd.
    if [[ $server == ours ]]; then wait_until 20 lock_manager_is_on 2049; fi
    cases >"$server.raw"
    sed "s|$WORK/$server||g" "$server.raw" >"$server.results"
    unmount_both
    "stop_$server"
    finish
  done
  cat kernel.results
  [[ -s kernel.results ]] || fail "the cases have printed nothing"
  diff kernel.results ours.results || fail "the servers differ: < is the kernel's, and > ours"
}

for cases_file in "$(dirname "${BASH_SOURCE[0]}")"/../compare/*.sh; do
  cases_file=${cases_file##*/}
  check "compare-${cases_file%.sh}" 360 compare_servers "${cases_file%.sh}"
done

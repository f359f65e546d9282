# shellcheck shell=bash
# Who gets in over an RDMA device, where no port and no socket shows who is calling.

OWNER=(setpriv --reuid=1001 --regid=1001 --clear-groups)

add_files() {
  chmod 777 "$EXPORT" "$WORK"
  echo secret >"$EXPORT/private"
  echo public >"$EXPORT/public"
  chown 1001:1001 "$EXPORT/private"
  chmod 600 "$EXPORT/private"
}

root_daemon_on_defaults() {
  use_setup rxe
  add_files
  start_daemon --allow "$GUEST_IP/24" --state-dir "$STATE" --export "$EXPORT" --no-rpcbind
  diff <(sed -n 's/^listening on //p' "$DAEMON_LOG") <(printf '%s\n' "$URL" "tcp://$GUEST_IP:2049")
  mount_nfs mnt
  [[ $("${OWNER[@]}" cat mnt/private) == secret ]]
  umount mnt
  rdmarpc get "$URL$EXPORT/public" copy
  cmp copy "$EXPORT/public"

  local liar=("${AS_USER[@]}" unshare --user --map-user=1001 rdmarpc get)
  expect_error 'reserved port.*as root' "${liar[@]}" "$URL$EXPORT/private" stolen
  expect_error 'denied' "${liar[@]}" "tcp://$GUEST_IP$EXPORT/private" stolen
  grep "refused a call .* is 'secure'" "$DAEMON_LOG"
  stop_daemon
}

users_daemon_on_defaults() {
  use_setup rxe
  add_files
  chown 1001 "$STATE"
  # shellcheck disable=SC2034 # serve reads it.
  DAEMON_PREFIX=(prlimit --memlock=$((64 << 20)) "${OWNER[@]}")
  serve --no-rpcbind
  mount_nfs mnt
  "${OWNER[@]}" cp mnt/private mnt/by-kernel
  "${OWNER[@]}" rdmarpc put "$EXPORT/private" "$URL$EXPORT/by-command"
  cmp "$EXPORT/by-kernel" "$EXPORT/by-command"
  [[ $(<mnt/public) == public ]]
  expect_error 'denied' cat mnt/private
  expect_error 'denied' "${AS_USER[@]}" touch mnt/new
  expect_error 'denied' "${AS_USER[@]}" unshare --user --map-user=1001 \
    rdmarpc get "$URL$EXPORT/private" stolen
  umount mnt
  stop_daemon
}

check nfs-callers-of-root 90 root_daemon_on_defaults
check nfs-callers-of-a-user 90 users_daemon_on_defaults

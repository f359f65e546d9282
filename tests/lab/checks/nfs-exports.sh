# shellcheck shell=bash
# Revoked clients of the daemon. tests/lab/compare/exports.sh has the cases for both servers.

# With default listeners, which a reload chooses anew.
a_revoked_client_gets_an_error() {
  use_setup rxe
  echo data >"$EXPORT/file"
  printf '%s\n' "allow = '$GUEST_IP'" "export = '$EXPORT'" >d.toml
  start_daemon --config d.toml --state-dir "$STATE" --no-rpcbind
  mount_nfs mnt noac
  if is_refused mnt/file; then fail "an allowed client cannot read"; fi
  printf '%s\n' "allow = '127.0.0.1'" "export = '$EXPORT'" >d.toml
  kill -HUP "$DAEMON_PID"
  wait_until 30 logged reloaded
  is_refused mnt/file
  printf '%s\n' "allow = '$GUEST_IP'" "export = '$EXPORT'" >d.toml
  kill -HUP "$DAEMON_PID"
  wait_until 30 grep -qs data mnt/file
  # With an exports file, that holds for a daemon that has never allowed the client.
  stop_daemon
  echo "$EXPORT 127.0.0.1" >exports
  start_daemon --exports-file exports --state-dir "$STATE" --no-rpcbind
  is_refused mnt/file
  umount mnt
  stop_daemon
}

check nfs-exports-revoked 90 a_revoked_client_gets_an_error

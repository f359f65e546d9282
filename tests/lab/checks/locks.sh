# shellcheck shell=bash
# Locks of the kernel's client, on RDMA with plain mount options, and of a second one on TCP.
# shellcheck source=tests/lab/locks.sh
source "$(dirname "${BASH_SOURCE[0]}")/../locks.sh"

GRACE=6

serve_locks() {
  serve --no-root-squash --grace-period "${GRACE}s" "$@"
  logged '^    mount -t nfs ' || fail "no mount line was printed"
  ! logged nolock || fail "a mount line has nolock"
}

# set_up_on_host alone|rpcbind|statd: what else runs on the server.
set_up_on_host() {
  use_setup host
  if [[ $1 != alone ]]; then
    on_host mkdir -p /run/rpcbind "$SHARED"/statd/{sm,sm.bak}
    on_host rpcbind -f &
    wait_until 30 rpcinfo -T tcp "$HOST_IP" rpcbind 4 &>/dev/null
  fi
  if [[ $1 == statd ]]; then
    on_host rpc.statd --foreground --no-notify --state-directory-path "$SHARED/statd" &
    wait_until 30 rpcinfo -T udp "$HOST_IP" status 1 &>/dev/null
  fi
  start_statd first
  add_second_client
}

# commit_rows CLIENT FOLDER [PREFIX...]: notes each of 200 rows in CLIENT.acknowledged.
commit_rows() {
  local row=0 failures=0 line errors
  coproc "${@:3}" sqlite3 -cmd '.timeout 60000' "$2/db" 2>&1
  while ((row - failures < 200)); do
    ((++row))
    echo "BEGIN IMMEDIATE; UPDATE total SET rows = rows + 1;" \
      "INSERT INTO log SELECT '$1', $row, rows, randomblob(500) FROM total; COMMIT;
.print done" >&"${COPROC[1]}"
    errors=''
    while read -r -u "${COPROC[0]}" line && [[ $line != 'done' ]]; do errors+=$line; done
    if [[ $errors ]]; then
      # The REMOVE of a journal that is sent again after the restart finds it gone.
      echo "$1: row $row: $errors"
      ((++failures == 1)) || fail "$1 has had two errors"
    else
      echo "$1|$row" >>"$1.acknowledged"
    fi
  done
  echo .quit >&"${COPROC[1]}"
  wait || ((failures == 1))
}

has_acknowledged() {
  local -a rows
  mapfile -t rows <"$1.acknowledged"
  ((${#rows[@]} >= $2))
}

sqlite_across_a_crash() {
  set_up_on_host alone
  serve_locks
  mount_both
  sqlite3 first/db 'CREATE TABLE log (client, row, place UNIQUE, filler);
    CREATE TABLE total (rows); INSERT INTO total VALUES (0)'
  touch {first,second}.acknowledged
  commit_rows first first &
  local one=$! two turns began=$SECONDS
  commit_rows second second "${ON_SECOND[@]}" &
  two=$!
  until has_acknowledged first 100 || has_acknowledged second 100; do
    kill -0 "$one" "$two"
    pause
  done
  stop_daemon KILL
  wc -l {first,second}.acknowledged
  if has_acknowledged first 200 || has_acknowledged second 200; then fail "the crash came late"; fi
  serve_locks
  logged 'can be reclaimed'
  wait "$one"
  wait "$two"

  expect_answer ok sqlite3 first/db 'PRAGMA integrity_check'
  expect_answer 1 sqlite3 first/db 'SELECT count(*) = rows FROM log, total'
  sqlite3 first/db 'SELECT client, row FROM log' | sort >present
  sort {first,second}.acknowledged >acknowledged
  expect_answer 400 grep -c . acknowledged
  expect_answer '' comm -13 present acknowledged
  turns=$(sqlite3 first/db 'SELECT count(*) FROM log AS a, log AS b
    WHERE b.place = a.place + 1 AND a.client != b.client')
  echo "the clients took turns $turns times, and were done after $((SECONDS - began)) s"
  ((turns >= 2)) || fail "they did not run together"
  unmount_both
  stop_daemon
}

has_waiter() { on_server rdmarpcctl --admin "unix:$ADMIN" locks | grep -q ' waiting '; }

# recovery alone|rpcbind|statd [ADDRESS]: the second client mounts ADDRESS.
recovery() {
  set_up_on_host "$1"
  ADMIN=/run/lab/host/admin.sock
  local options=(--admin "unix:$ADMIN" --listen "tcp://[$HOST_IP6]:2049" --allow fd77::/64)
  serve_locks "${options[@]}"
  mount_both "${2:-}"
  touch first/file
  start_locker one first/file rw
  start_locker two second/file rw "${ON_SECOND[@]}"

  echo "A blocked lock is granted on release, on either client."
  expect_answer ok ask two lock w 0 0
  tell one wait w 0 10
  wait_until 20 has_waiter
  expect_answer ok ask two unlock - 0 0
  expect_answer ok hear one
  tell two wait w 0 0
  wait_until 20 has_waiter

  echo "A lock that is held across restarts goes to no other."
  local signal
  for signal in KILL TERM; do
    stop_daemon "$signal"
    serve_locks "${options[@]}"
    wait_until 60 logged 'grace period has ended'
  done
  wait_until 20 has_waiter
  expect_answer nothing hear two 0.1
  start_locker three second/file rw "${ON_SECOND[@]}"
  expect_answer 'w 0 10' ask three test r 0 0
  expect_answer ok ask one unlock - 0 0
  expect_answer ok hear two

  echo "A client's reboot frees its locks."
  tell one wait w 0 0
  wait_until 20 has_waiter
  if [[ $1 == statd ]]; then wait_until 20 test -e "$SHARED/statd/sm/$SECOND_IP"; fi
  announce_reboot_of_second
  expect_answer ok hear one
  logged 'has restarted; locks released: 1'

  unmount_both
  stop_daemon
}

# The client has taken no lock yet, so it must ask the daemon's own portmapper first.
revoked() {
  set_up_on_host alone
  ADMIN=/run/lab/host/admin.sock
  serve_locks --admin "unix:$ADMIN"
  mount_both
  touch first/file
  start_locker two second/file rw "${ON_SECOND[@]}"
  on_server rdmarpcctl --admin "unix:$ADMIN" config set deny "$SECOND_IP"
  expect_answer EACCES ask two lock w 0 0
  flock -n first/file true
  stop_daemon
  serve_locks
  unmount_both
  stop_daemon
}

# The guest is the server and a client, so its own lockd registers too.
beside_lockd() {
  use_setup rxe
  start_statd first
  add_second_client
  ADMIN=$WORK/admin.sock
  serve_locks --admin "unix:$ADMIN" --export-with /ram backend=memory,size=1MiB
  mount_both
  wait_until 20 logged "took NLM version 4"
  wait_until 20 lock_manager_is_on 2049
  rdmarpc doctor "$URL$EXPORT" | grep '^ok  *locks'

  touch first/file
  start_locker one first/file rw
  start_locker two second/file rw "${ON_SECOND[@]}"
  expect_answer ok ask two lock w 5 10
  tell one wait w 0 0
  wait_until 20 has_waiter
  rdmarpcctl --admin "unix:$ADMIN" locks | tee listed
  grep -E "^$SECOND_IP +second +[0-9]+ +held +write +5-14 +$EXPORT/file\$" listed
  expect_answer 'released 1' rdmarpcctl --admin "unix:$ADMIN" locks release "$SECOND_IP"
  expect_answer ok hear one
  stop_lockers

  echo "A RAM disk has locks too."
  mount --mkdir -t nfs -o vers=3,rdma "$SERVER_IP:/ram" ram
  "${ON_SECOND[@]}" mount -t nfs -o vers=3 "$SERVER_IP:/ram" ram
  flock ram/file "${ON_SECOND[@]}" sh -c '! flock -n ram/file true'
  "${ON_SECOND[@]}" flock -n ram/file true
  "${ON_SECOND[@]}" umount ram second
  umount ram

  echo "lockd gets its place back, and an ordinary user's daemon cannot take it."
  stop_daemon
  lock_manager_is_on '[0-9]+'
  if lock_manager_is_on 2049; then fail "the daemon's entry is still there"; fi
  chown -R nobody "$STATE"
  # shellcheck disable=SC2034 # start_daemon reads it.
  DAEMON_PREFIX=("${AS_USER[@]}")
  serve
  logged "no mount line, since locks cannot be offered: the kernel's lockd"
  rdmarpc doctor "$URL$EXPORT" | tee report
  # lockd answers no request for a lock until rpc.mountd has vouched for the caller.
  grep -q '^warn  *locks.*would hang, since the lock manager does not answer: timed out' report
  umount -l first
  wait_until 30 logged 'offering locks'
  stop_daemon
}

check locks-sqlite 240 sqlite_across_a_crash
check locks-alone 180 recovery alone
check locks-rpcbind 180 recovery rpcbind "[$HOST_IP6]"
check locks-statd 180 recovery statd
check locks-revoked 120 revoked
check locks-beside-lockd 180 beside_lockd

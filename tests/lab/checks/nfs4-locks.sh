# shellcheck shell=bash
# Locks and their recovery on NFS version 4. The client `first` is on RDMA, and `second` on TCP.
# shellcheck source=tests/lab/locks.sh
source "$(dirname "${BASH_SOURCE[0]}")/../locks.sh"
# shellcheck source=tests/lab/lock_cases.sh
source "$(dirname "${BASH_SOURCE[0]}")/../lock_cases.sh"

start_one_and_two() {
  start_locker one "$1" rw "${AS_USER[@]}"
  start_locker two "$2" rw "${ON_SECOND[@]}" "${AS_USER[@]}"
}

# on_the_server WORD...: the answer of a locker that runs there, and ends at once.
on_the_server() {
  # shellcheck disable=SC2016 # The inner shell expands it.
  on_server sh -c 'echo "$0" | "$1" "$2" rw | tail -n 1' "$*" "$BUILD/tests/programs/nlm/locker" \
    "$EXPORT/file"
}

# A locker takes its orders from the guest, so only there can one stay on the server.
shared_cases() {
  start_one_and_two "$1" "$2"
  ranges
  if [[ $SERVER_SIDE == guest ]]; then
    start_locker server "$3" rw
    with_the_server
  fi
  stop_lockers
}

# Without the promise of a callback, Linux would ask again after a second. With it, that takes 30,
# which is longer than `hear` waits.
is_woken_by_a_callback() {
  local before
  expect_answer ok ask two lock w 0 0
  before=$(calls_of first LOCK)
  tell one wait w 0 10
  wait_until 20 has_called first LOCK $((before + 1))
  expect_answer nothing hear one 1.5
  expect_answer ok ask two unlock - 0 0
  expect_answer ok hear one
  expect_answer $((before + 2)) calls_of first LOCK
}

# locks SETUP root|user SEED [VERSION_OF_SECOND]
locks() {
  use_setup "$1"
  add_second_client "${4:-}"
  touch "$EXPORT/file" local
  chown nobody local
  serve_as "$2"
  mount_both
  shared_cases local local local >local.txt
  shared_cases first/file second/file "$EXPORT/file" >nfs.txt
  cat nfs.txt
  diff local.txt nfs.txt || fail "the locks differ: < is a local file, and > the export"

  start_one_and_two first/file second/file
  is_woken_by_a_callback
  expect_answer EAGAIN on_the_server lock r 9 1
  expect_answer ok on_the_server lock w 10 1
  echo "Closing a file ends its locks, and wakes the other client."
  blocks two wait w 0 0 | grep nothing
  stop_lockers one
  expect_answer ok hear two
  expect_answer ok ask two unlock - 0 0

  start_locker one first/file rw "${AS_USER[@]}"
  expect_answer ok ask one flock r
  expect_answer ok ask two flock r
  expect_answer ok ask two flock -
  expect_answer EAGAIN ask two flock w
  expect_answer EAGAIN ask two lock w 100 1
  unmount_both
  stop_daemon
  # Each client of version 4 has had a callback.
  if [[ $SECOND_VERSION == 3 ]]; then expect_counter calls_sent 1; else expect_counter calls_sent 2; fi
  expect_counter connection_faults 0 0
}

opens_of() { echo $(($(calls_of "$1" OPEN) + $(calls_of "$1" OPEN_NOATTR))); }

# is_delegated MOUNT FILE: the client then opens the file without asking.
is_delegated() {
  local before
  : <"$1/$2"
  before=$(opens_of "$1")
  : <"$1/$2"
  (($(opens_of "$1") == before))
}

# An idle client would learn of a restart only when it next renews its lease.
call_from_both() {
  stat -f first >/dev/null
  "${ON_SECOND[@]}" stat -f second >/dev/null
}

# restarts SETUP root|user
restarts() {
  local options=(--export-with "$WORK/unchanged" 'delegations,insecure_rdma') kills kill
  use_setup "$1"
  if [[ $SERVER_SIDE == host ]]; then options[1]=$SHARED/unchanged; fi
  add_second_client
  install -d -o nobody "${options[1]}"
  install -o nobody -m 644 <(echo old) "${options[1]}/file"
  touch "$EXPORT/file"
  serve_as "$2" "${options[@]}"
  mount_both
  mount_nfs delegated '' "${options[1]}"
  "${ON_SECOND[@]}" mount --mkdir -t nfs -o "vers=$NFS_VERSION" "$SERVER_IP:${options[1]}" changing

  start_one_and_two first/file second/file
  expect_answer ok ask one lock w 0 10
  expect_answer ok ask two lock r 20 10
  wait_until 20 is_delegated delegated file
  start_locker reader delegated/file r "${AS_USER[@]}"
  expect_answer ok ask reader lock r 0 2
  # The server has never heard of the reader's lock.
  expect_answer 0 calls_of delegated LOCK

  for kills in 1 2; do
    echo "The daemon is killed $kills times in a row."
    for ((kill = 0; kill < kills; ++kill)); do
      stop_daemon KILL
      serve "${options[@]}"
    done
    call_from_both
    # A daemon that offers no NLM starts the countdown only when a client has reached it.
    wait_until 20 logged 'can be reclaimed'
    # The period would last 90 s if it did not end with the last reclaim.
    wait_until 45 logged 'grace period has ended'
    expect_answer 'w 0 10' ask two test r 0 0
    expect_answer 'r 20 10' ask one test w 10 0
    expect_answer EAGAIN on_the_server lock w 20 1
    expect_answer ok ask one write "$kills" $((kills - 1))
    expect_answer ok ask two test r 20 1
    is_delegated delegated file || fail "the delegation was lost"
  done
  expect_answer 12 cat "$EXPORT/file"

  echo "The delegation is recalled, and the lock that it covered holds."
  start_locker writer changing/file rw "${ON_SECOND[@]}" "${AS_USER[@]}"
  expect_answer EAGAIN ask writer lock w 1 1
  expect_answer ok ask writer write c 0
  stop_lockers
  expect_answer cld cat delegated/file
  if dmesg | grep -i 'NFS.*lost'; then fail "the client has lost locks"; fi
  umount delegated
  "${ON_SECOND[@]}" umount changing
  unmount_both
  stop_daemon
}

gets_lock() { [[ $(ask "$@") == ok ]]; }

# cut_off lease|grace: what the second client outstays. The first is of version 3, so that the last
# grace period stays open until the check ends it.
cut_off() {
  local admin=(--admin unix:/run/lab/host/admin.sock) before
  use_setup host
  start_statd first
  add_second_client 4.2
  touch "$EXPORT/file"
  serve_as root --grace-period 5s
  mount_both
  start_one_and_two first/file second/file
  expect_answer ok ask two lock w 0 10
  expect_answer ok ask two write a 0
  expect_answer EAGAIN ask one lock w 0 10
  "${ON_SECOND[@]}" ip link set second down
  before=$(calls_of second RECLAIM_COMPLETE "${ON_SECOND[@]}")
  if [[ $1 == grace ]]; then
    stop_daemon KILL
    serve --grace-period 5s
    wait_until 30 logged 'grace period has ended'
  fi

  echo "Another has the lock meanwhile, and gives it up, so that no reclaim would conflict."
  wait_until 30 gets_lock one lock w 0 10
  expect_answer ok ask one write b 0
  expect_answer ok ask one lock w 100 1
  expect_answer ok ask one unlock - 0 10
  stop_daemon KILL
  serve "${admin[@]}"
  logged 'can be reclaimed'
  "${ON_SECOND[@]}" ip link set second up
  wait_until 60 has_called second RECLAIM_COMPLETE $((before + 1)) "${ON_SECOND[@]}"
  if logged 'grace period has ended'; then fail "the client came too late to show anything"; fi
  on_server rdmarpcctl "${admin[@]}" locks | tee listed
  if grep "$SECOND_IP" listed; then fail "the client that was cut off has reclaimed"; fi

  on_server rdmarpcctl "${admin[@]}" locks release "$GUEST_ETH_IP"
  wait_until 20 logged 'grace period has ended'
  tell two write c 0
  expect_answer EIO hear two 40
  expect_answer b cat "$EXPORT/file"
  expect_answer ok on_the_server lock w 0 10
  unmount_both
  stop_daemon
}

# The changes come by version 3, and each has a file of its own, since none is delegated twice.
recalls() {
  local name job jobs=() names=(written chmodded renamed removed)
  use_setup "$1"
  echo old >"$EXPORT/file"
  serve --export-with /scratch backend=memory,size=1MiB,no_root_squash,insecure_rdma
  mount_nfs holder '' /scratch
  NFS_VERSION=3 mount_nfs changer '' /scratch
  for name in "${names[@]}"; do
    echo old >"changer/$name"
    wait_until 20 is_delegated holder "$name"
    [[ $(<"holder/$name") == old ]]
  done
  echo new >changer/written &
  jobs+=($!)
  chmod 600 changer/chmodded &
  jobs+=($!)
  mv changer/renamed changer/moved &
  jobs+=($!)
  rm changer/removed &
  jobs+=($!)
  for job in "${jobs[@]}"; do wait "$job"; done
  wait_until 20 has_called holder DELEGRETURN "${#names[@]}"
  if logged 'did not return'; then fail "a delegation was revoked"; fi
  expect_answer new cat holder/written
  expect_answer old cat holder/chmodded
  expect_answer 600 stat -c %a holder/chmodded
  # Linux trusts its cached names until it sees that the directory has changed.
  stat --cached=never holder >/dev/null
  expect_error 'No such file' cat holder/renamed
  expect_error 'No such file' cat holder/removed

  echo "A directory that local processes may change gets no delegations."
  mount_nfs directory
  if is_delegated directory file; then fail "its file was delegated"; fi
  umount holder changer directory
  stop_daemon
  expect_counter calls_sent "${#names[@]}"
  expect_counter connection_faults 0 0
}

check_version_4 locks 120 4.1-host-user locks
check nfs4-locks-with-version-3 120 on_version 4.2 locks rxe root 0 3
check nfs4-restarts-4.2-host-root 240 on_version 4.2 restarts host root
long_check nfs4-restarts-4.1-rxe-user 240 on_version 4.1 restarts rxe user
check nfs4-cut-off-for-a-lease 240 cut_off lease
long_check nfs4-cut-off-for-a-restart 240 cut_off grace
check nfs4-recalls-rxe 80 on_version 4.2 recalls rxe
long_check nfs4-recalls-host 80 on_version 4.1 recalls host

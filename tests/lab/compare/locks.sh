# shellcheck shell=bash
# Locks of two clients and of a process on the server. See tests/lab/checks/compare.sh.

prepare() {
  touch "$EXPORT"/{file,removed,readable,private}
  chmod 644 "$EXPORT"/{readable,private}
  mkdir "$EXPORT.ro"
  mount -t tmpfs tmpfs "$EXPORT.ro"
  touch "$EXPORT.ro/file"
  echo "$EXPORT.ro 10.0.0.0/8(ro,insecure,no_subtree_check,fsid=7)" >>"$EXPORTS_FILE"
  DAEMON_EXPORTS+=(--export-with "$EXPORT.ro" 'ro,insecure')
}

# show NAME WORD...
show() {
  local answer
  answer=$(ask "$@")
  [[ $answer != nothing ]] || fail "no answer to: $*"
  echo "$*: $answer"
}

# blocks NAME WORD...
blocks() {
  tell "$@"
  echo "$*: $(hear "$1" 1)"
}

woken() { echo "$1 then: $(hear "$1")"; }

ranges() {
  show one lock w 10 10
  show two lock r 19 5
  show two lock w 20 5
  show two test w 0 0
  show one test w 10 10
  show one unlock - 13 2
  show two lock w 13 2
  show two test r 15 0
  show one lock r 15 5
  show two lock r 15 5
  show one lock w 15 5
  show two unlock - 0 0
  show one lock w 13 7
  show two test r 0 0
  show one lock w 9223372036854775806 0
  show two test r 9223372036854775807 1
  show one unlock - 0 0
  show two test w 0 0
}

waits() {
  show one lock w 0 10
  blocks two wait r 5 1
  show one lock r 0 10
  woken two
  blocks one wait w 0 10
  show two wait w 0 1
  show two unlock - 0 0
  woken one

  echo 'A wait that a signal ends leaves nothing.'
  blocks two wait w 0 0
  kill -USR1 "${LOCKER_PID[two]}"
  woken two
  show one unlock - 0 0
  show one lock w 0 0
  show one unlock - 0 0
}

with_the_server() {
  show one lock r 0 10
  show server lock w 5 1
  show server test w 0 0
  show server lock w 10 10
  show two lock r 15 1
  show two test r 0 0
  blocks two wait w 10 1
  show server unlock - 0 0
  woken two
  blocks server wait w 0 5
  show one unlock - 0 0
  woken server
  show server unlock - 0 0
  show two unlock - 0 0
}

whole_files() {
  show one flock r
  show two flock r
  show two flock -
  show two flock w
  show two lock w 100 1
  echo 'Closing a file ends its locks.'
  stop_lockers one
  show two lock w 0 0
  show two unlock - 0 0
}

rights() {
  start_locker user first/readable r "${AS_USER[@]}"
  show user lock r 0 0
  show user unlock - 0 0
  show user flock w
  stop_lockers user
  start_locker user first/private r "${AS_USER[@]}"
  chmod 600 "$EXPORT/private"
  show user lock r 0 0
  start_locker late first/removed rw
  rm "$EXPORT/removed"
  show late lock w 0 0

  mount --mkdir -t nfs -o vers=3,rdma "$SERVER_IP:$EXPORT.ro" read-only
  start_locker reader read-only/file r
  show reader lock r 0 0
  show reader test r 0 0
  show reader unlock - 0 0
  show reader flock w
  stop_lockers user late reader
  umount read-only
}

reboot() {
  show two lock w 0 0
  start_locker one first/file rw
  blocks one wait w 0 0
  announce_reboot_of_second
  woken one
}

cases() {
  start_locker one first/file rw
  start_locker two second/file rw "${ON_SECOND[@]}"
  start_locker server "$EXPORT/file" rw
  ranges
  waits
  with_the_server
  whole_files
  rights
  reboot
}

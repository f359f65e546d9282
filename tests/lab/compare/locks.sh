# shellcheck shell=bash
# Locks of two clients and of a process on the server. See tests/lab/checks/compare.sh.
# shellcheck source=tests/lab/lock_cases.sh
source "$SOURCE/tests/lab/lock_cases.sh"

prepare() {
  touch "$EXPORT"/{file,removed,readable,private}
  chmod 644 "$EXPORT"/{readable,private}
  mkdir "$EXPORT.ro"
  mount -t tmpfs tmpfs "$EXPORT.ro"
  touch "$EXPORT.ro/file"
  echo "$EXPORT.ro 10.0.0.0/8(ro,insecure,no_subtree_check,fsid=7)" >>"$EXPORTS_FILE"
  DAEMON_EXPORTS+=(--export-with "$EXPORT.ro" 'ro,insecure')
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

# shellcheck shell=bash
# A test script defines functions named test_*, and ends with run_tests, which reports in TAP.
# Each runs in a subshell under `set -e`, in an empty folder of its own.
#
#   tests/cmd/NAME.sh BUILD_DIR [TEST...]

build=$(realpath "$1")
chosen=("${@:2}")
# shellcheck disable=SC2034 # for the test scripts
source_root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
PATH=$build/cmd/rdmarpcd:$build/cmd/rdmarpc:$PATH
export LC_ALL=C

skip_status=77

die() {
  echo "$*" >&2
  exit 1
}

skip() {
  echo "$*"
  exit "$skip_status"
}

# wait_until COMMAND...
wait_until() {
  local deadline=$((SECONDS + 30))
  until "$@"; do
    ((SECONDS < deadline)) || die "gave up waiting for: $*"
    sleep 0.02
  done
}

# has FILE PATTERN, lacks FILE PATTERN: with extended regular expressions.
has() {
  grep -aEq -- "$2" "$1" || die "$1 lacks /$2/: $(cat "$1")"
}

lacks() {
  ! grep -aE -- "$2" "$1" || die "$1 has /$2/"
}

same() {
  [[ $1 == "$2" ]] || die "got '$1', not '$2'"
}

# expect STATUS COMMAND...: leaves the command's output in the files out and err.
expect() {
  local status=0
  timeout -k 5 60 "${@:2}" >out 2>err || status=$?
  ((status == $1)) || die "status $status, not $1, from: ${*:2}: $(cat out err)"
}

# refuses STATUS CAUSE FIX COMMAND...: the error is one line, and matches both patterns.
refuses() {
  expect "$1" "${@:4}"
  (($(wc -l <err) == 1)) || die "not one line from: ${*:4}: $(cat err)"
  has err "^rdmarpc(d|ctl)?: "
  has err "$2"
  has err "$3"
  lacks out .
}

is_running() {
  kill -0 "$1" 2>/dev/null
}

has_ended() {
  ! is_running "$1"
}

is_ready() {
  is_running "$daemon" || die "rdmarpcd did not start: $(cat daemon.err)"
  grep -qx ready daemon.out
}

# start_daemon OPTION...: sets $daemon and, from what it prints, the array $urls. Its command is
# prefixed with the array $launcher.
launcher=()
start_daemon() {
  local unregistered=(--no-rpcbind)
  [[ " $* " != *' --rpcbind '* ]] || unregistered=()
  : >daemon.out
  "${launcher[@]}" rdmarpcd --admin off "${unregistered[@]}" --state-dir state --shards 1 "$@" \
    >daemon.out 2>daemon.err &
  daemon=$!
  wait_until is_ready
  # shellcheck disable=SC2034 # for the test scripts
  mapfile -t urls < <(sed -n 's/^listening on //p' daemon.out)
}

# Later daemons get a host without rpcbind. With --rpcbind they stand in for it, and offer locks.
on_a_host_of_its_own() {
  launcher=(unshare --map-root-user --net --mount sh -ec 'ip link set lo up
    mount -t tmpfs none /run; exec "$@"' sh)
  "${launcher[@]}" true || skip "it needs a network namespace"
}

# serve OPTION...: start_daemon on free ports of $host, with rdma+tcp first and then tcp.
host=127.0.0.1
serve() {
  start_daemon --listen "rdma+tcp://$host:0" --listen "tcp://$host:0" "$@"
}

# Lets the user who runs the tests do everything in an export. Only root may ask for it.
unsquashed=()
((EUID != 0)) || unsquashed=(--no-root-squash)

# serve_share OPTION...: serve, with the folder $share exported to loopback.
# shellcheck disable=SC2120 # options are optional
serve_share() {
  share=$PWD/share
  mkdir -p "$share"
  serve --export "$share" --allow 127.0.0.1 --allow ::1 "${unsquashed[@]}" "$@"
}

# ends_with STATUS PID
ends_with() {
  local status=0
  wait_until has_ended "$2"
  wait "$2" || status=$?
  same "$status" "$1"
}

# stop_daemon SIGNAL [STATUS]
stop_daemon() {
  local pid=$daemon
  daemon=
  kill "-$1" "$pid"
  ends_with "${2:-0}" "$pid"
}

kill_jobs() {
  local pid
  for pid in $(jobs -p); do
    kill -KILL "$pid" 2>/dev/null || true
  done
}

run_one() {
  set -eE
  trap 'echo "failed: ${BASH_SOURCE[0]##*/}:$LINENO: $BASH_COMMAND" >&2' ERR
  trap kill_jobs EXIT
  cd "$2"
  daemon=
  "$1"
  # A clean exit also shows that the sanitizers found nothing.
  [[ -z $daemon ]] || stop_daemon TERM
}

run_tests() {
  local name output status number=0 failures=0
  ((${#chosen[@]} > 0)) || mapfile -t chosen < <(compgen -A function test_)
  scratch=$(realpath "$(mktemp -d)")
  trap 'rm -rf "$scratch"' EXIT
  chmod 755 "$scratch"
  echo "1..${#chosen[@]}"
  for name in "${chosen[@]}"; do
    output=$scratch/$name.log
    mkdir "$scratch/$name"
    (run_one "$name" "$scratch/$name") >"$output" 2>&1 </dev/null
    status=$?
    ((++number))
    if ((status == 0)); then
      echo "ok $number - $name"
    elif ((status == skip_status)); then
      echo "ok $number - $name # SKIP $(tail -n 1 "$output")"
    else
      echo "not ok $number - $name"
      cat "$output" "$scratch/$name/daemon.err" 2>/dev/null | sed 's/^/# /'
      ((++failures))
    fi
  done
  ((failures == 0))
}

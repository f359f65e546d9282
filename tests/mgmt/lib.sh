# shellcheck shell=bash disable=SC2034 # the test scripts use its variables
# shellcheck source=tests/cmd/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../cmd/lib.sh"

PATH=$build/cmd/rdmarpcctl:$PATH
# In each test's own folder, so that none reaches a real server of this machine.
export RDMARPC_ADMIN=unix:admin.sock
unset RDMARPC_ADMIN_CERT RDMARPC_ADMIN_KEY RDMARPC_ADMIN_CA
administered=(--admin "$RDMARPC_ADMIN")
# Only for tests that scrape: the HTTP server takes up to two seconds to stop.
with_metrics=("${administered[@]}" --metrics 127.0.0.1:0)

ctl() {
  expect 0 rdmarpcctl "$@"
  lacks err .
}

# value FILTER ARGUMENT...: what jq makes of rdmarpcctl's JSON.
value() {
  rdmarpcctl --json "${@:2}" | jq -r "$1"
}

# is FILTER ARGUMENT...: whether that is true.
is() {
  rdmarpcctl --json "${@:2}" >json && jq -e "$1" json >/dev/null
}

# holds FILTER ARGUMENT...: it must be.
holds() {
  is "$@" || die "not $1 in: $(cat json)"
}

# write LINE...: the file d.toml, with these lines from its fourth on.
write() {
  printf '%s\n' 'admin = "unix:admin.sock"' 'rpcbind = false' 'state-dir = "state"' "$@" >d.toml
}

# The array $unsquashed, as a line of the file.
unsquashed_key=${unsquashed:+root-squash = false}

free_ports='listen = ["rdma+tcp://127.0.0.1:0", "tcp://127.0.0.1:0"]'

# start OPTION...: from d.toml, with no other flags, since they would win.
start() {
  : >daemon.out
  "${launcher[@]}" rdmarpcd --config d.toml "$@" >daemon.out 2>daemon.err &
  daemon=$!
  wait_until is_ready
  mapfile -t urls < <(sed -n 's/^listening on //p' daemon.out)
}

serve_plain() {
  "$build/tests/mgmt/plain_server" >daemon.out 2>daemon.err &
  daemon=$!
  wait_until is_ready
  mapfile -t urls < <(sed -n 's/^listening on //p' daemon.out)
}

# load URL [OPTION...]: verified calls in the background until they fail. Sets $load.
load() {
  rdmarpc bench --op write --size 64K --verify --seconds 600 "$@" >/dev/null 2>&1 &
  load=$!
}

# Copies a file there and back until the file "stop" exists.
copy_until_stopped() {
  head -c 3000000 /dev/urandom >original
  until [[ -e stop ]]; do
    rdmarpc put original "$1/copy"
    rdmarpc get "$1/copy" copy
    cmp original copy
    rm copy
    touch copied
  done
}

# busy COUNT: waits until that many connections have carried calls.
busy() {
  wait_until is "[.connections[] | select(.calls > 0)] | length == $1" connections
}

scrape() {
  curl --silent --show-error --fail --noproxy '*' --max-time 30 --globoff \
    "$(sed -n 's/^metrics on //p' daemon.out)" >scraped
  promtool check metrics <scraped
}

# metric NAME_WITH_LABELS: from the last scrape.
metric() {
  grep -aF "rdmarpc_$1 " scraped | sed -n '/^#/!s/.* //p'
}

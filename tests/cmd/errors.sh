#!/bin/bash
# Each error is one line with its cause and its fix, and has the right exit status.
# shellcheck source=tests/cmd/lib.sh
. "$(dirname "$0")/lib.sh"

daemon_alone=(rdmarpcd --admin off --no-rpcbind --state-dir state)

test_no_device() {
  ! compgen -G '/sys/class/infiniband/*' >/dev/null || skip "this machine has an RDMA device"
  refuses 1 'no RDMA device' 'rdma\+tcp' "${daemon_alone[@]}" --listen rdma://192.0.2.1:0
  refuses 1 'no RDMA device' 'rdma\+tcp' rdmarpc ping rdma://127.0.0.1
}

test_loopback_on_a_device() {
  refuses 1 'whole fabric' 'rdma\+tcp' "${daemon_alone[@]}" --listen rdma://127.0.0.1:0
  refuses 1 'whole fabric' 'rdma\+tcp' "${daemon_alone[@]}" --listen 'rdma://[::1]:0'
}

test_port_in_use() {
  serve
  for url in "${urls[@]}"; do
    refuses 1 "${url##*:}.*in use" 'another port' "${daemon_alone[@]}" --listen "$url"
  done
}

test_bad_url() {
  for command in 'rdmarpcd --listen' 'rdmarpcd --check --listen' 'rdmarpc ping' 'rdmarpc bench' \
    'rdmarpc ls'; do
    read -ra words <<<"$command"
    refuses 2 'no scheme' 'SCHEME://HOST' "${words[@]}" 127.0.0.1:20049
    refuses 2 'needs brackets' '\[::1\]' "${words[@]}" tcp://::1
    refuses 2 'port' '65535' "${words[@]}" tcp://127.0.0.1:65536
    refuses 2 'udp' 'rdma\+tcp' "${words[@]}" udp://127.0.0.1
  done
  for check in --check --read-only; do
    refuses 2 'path' '--export' rdmarpcd "$check" --listen tcp://127.0.0.1:0/srv
  done
  refuses 2 'names no file' 'rdmarpc ls' rdmarpc get tcp://127.0.0.1 file
}

test_missing_directory() {
  touch file
  for check in --check --read-only; do
    options=("${daemon_alone[@]}" "$check" --listen tcp://127.0.0.1:0 --allow ::1)
    refuses 1 'missing.*No such' 'name a directory' "${options[@]}" --export missing
    refuses 1 'file.*Not a directory' 'name a directory' "${options[@]}" --export file
  done
  [[ ! -e state ]]
}

test_refused_connection() {
  serve
  for url in "${urls[@]}"; do
    # While the daemon holds this port on 127.0.0.1, nobody takes it on the wildcard address.
    url=${url/127.0.0.1/127.0.0.2}
    refuses 1 'refused' 'listen|running' rdmarpc ping "$url"
    refuses 1 'refused' 'listen|running' rdmarpc bench "$url"
    refuses 1 'refused' 'listen|running' rdmarpc get "$url/file" file
  done
}

test_wrong_usage() {
  refuses 2 'no command' 'rdmarpc --help' rdmarpc
  refuses 2 "unknown command 'pong'" 'rdmarpc --help' rdmarpc pong
  refuses 2 'URL is required' 'rdmarpc ping --help' rdmarpc ping
  refuses 2 'FILE is required' 'rdmarpc get --help' rdmarpc get tcp://127.0.0.1/file
  refuses 2 "unknown option '--jason'" 'bench --help' rdmarpc bench tcp://127.0.0.1 --jason
  refuses 2 "unknown option '--ro'" 'rdmarpcd --help' rdmarpcd --check --ro
  refuses 2 "unexpected argument '/srv'" 'rdmarpcd --help' rdmarpcd --check /srv
  refuses 2 "unexpected argument 'b'" 'rdmarpcd --help' rdmarpcd --check --export a b
  refuses 2 'unexpected argument .a.x0ab' 'rdmarpcd --help' rdmarpcd --check $'a\nb'
  refuses 2 '--export-with' 'DIR OPTIONS|--help' rdmarpcd --check --export-with a
  refuses 2 'read-only' '--help' rdmarpcd --check --read-only=no
  refuses 2 '--state-dir.*--read-only' 'DIR' rdmarpcd --check --state-dir --read-only
  refuses 2 'no-root-squash' '--help' rdmarpcd --check --no-root-squash=false
}

test_bad_values() {
  refuses 2 '--pool-budget.*lots' '64K' rdmarpcd --check --pool-budget lots
  refuses 2 '--stall-timeout.*30' '30s' rdmarpcd --check --stall-timeout 30
  refuses 2 '--cpus.*3-1' '0-3,8' rdmarpcd --check --cpus 3-1
  refuses 2 '--type-of-service.*256' '0 to 255' rdmarpcd --check --type-of-service 256
  refuses 2 '--allow.*host' '192.0.2.0/24' rdmarpcd --check --allow host
  refuses 2 '--export.*empty' 'value' rdmarpcd --check --export ''
  refuses 2 "--export-with.*'async'" 'all_squash' rdmarpcd --check --export-with . ro,async
  refuses 2 'credits' '4096' rdmarpcd --check --credits 0
  refuses 2 'payload' '67108864' rdmarpcd --check --max-payload 1G
  refuses 2 '--op.*copy' 'null\|read\|write' rdmarpc bench tcp://127.0.0.1 --op copy
  refuses 2 '--depth' '1 to 4096' rdmarpc bench tcp://127.0.0.1 --depth 0
  refuses 2 '--size' '64MiB' rdmarpc bench tcp://127.0.0.1 --op read --size 65M
}

test_root_must_say_whom_it_trusts() {
  as_root=()
  if ((EUID != 0)); then
    as_root=(unshare --map-root-user)
    "${as_root[@]}" true || skip "it needs root or a user namespace"
  fi
  check=("${as_root[@]}" "${daemon_alone[@]}" --check)
  mkdir a b
  refuses 2 'any uid' '--allow' "${check[@]}" --export a
  refuses 2 'export b' '--allow' "${check[@]}" --export-with a allow=::1 --export b
  expect 0 "${check[@]}" --export-with a allow=::1
}

test_full_standard_output() {
  serve
  refuses 1 'standard output' 'No space' bash -c "rdmarpc ping ${urls[0]} >/dev/full"
}

run_tests

#!/bin/bash
# Who can reach the admin service, and how.
# shellcheck source=tests/mgmt/lib.sh
. "$(dirname "$0")/lib.sh"

another_daemon=(rdmarpcd --no-rpcbind --listen tcp://127.0.0.1:0)

test_the_socket_is_private_and_goes_with_the_server() {
  umask 0
  serve "${administered[@]}"
  same "$(stat -c %A admin.sock)" srw-------
  has daemon.out '^admin on unix:admin.sock$'
  stop_daemon TERM
  [[ ! -e admin.sock ]]
  refuses 1 'unix:admin.sock' 'start the server' rdmarpcctl status
}

test_another_user_is_refused() {
  ((EUID == 0)) || skip "it needs root"
  serve "${administered[@]}"
  # The user need not be able to reach the build.
  refuses 1 'Permission denied' 'as root' setpriv --reuid=65534 --regid=65534 --clear-groups \
    bash -c 'exec -a rdmarpcctl /proc/self/fd/3 status' 3<"$(command -v rdmarpcctl)"
}

test_only_a_stale_socket_is_replaced() {
  serve "${administered[@]}"
  refuses 1 'admin.sock is in use' 'another address' "${another_daemon[@]}" --admin unix:admin.sock
  holds ".pid == $daemon" status
  stop_daemon KILL 137
  [[ -S admin.sock ]]
  refuses 1 refused 'start the server' rdmarpcctl status
  serve "${administered[@]}"
  holds ".pid == $daemon" status

  echo precious >file
  refuses 1 'not a socket' 'move it' "${another_daemon[@]}" --admin unix:file
  same "$(cat file)" precious
}

test_a_server_leaves_its_successors_socket() {
  serve "${administered[@]}"
  first=$daemon
  rm admin.sock
  serve "${administered[@]}"
  kill "$first"
  ends_with 0 "$first"
  holds ".pid == $daemon" status
}

test_bad_addresses() {
  serve "${administered[@]}"
  refuses 1 absent/a.sock folder "${another_daemon[@]}" --admin unix:absent/a.sock
  refuses 2 'bad admin address' '107 bytes' rdmarpcctl --admin "unix:$(printf '%0108d' 0)" status
  refuses 2 'bad admin address' unix:PATH rdmarpcctl --admin ./admin.sock status
  refuses 2 'mutual TLS' --admin-cert "${another_daemon[@]}" --admin 127.0.0.1:0
  refuses 2 'bad metrics address' HOST:PORT "${another_daemon[@]}" --admin off --metrics 9749
  refuses 1 'metrics.*in use' port "${another_daemon[@]}" --admin off --metrics "${urls[1]#tcp://}"
}

# Sets the array $inside to a prefix that runs a command as root, with an empty /run and /tmp.
private_machine() {
  unshare --map-root-user --mount true || skip "it needs a mount namespace"
  mkdir build
  # shellcheck disable=SC2016 # the inner shell expands it
  unshare --map-root-user --mount sh -ec 'mount --rbind "$0" build; mount -t tmpfs none /run
    mkdir /run/build; mount --no-canonicalize --rbind build /run/build; mount -t tmpfs none /tmp
    touch made; exec sleep 600' "$build" &
  wait_until test -e made
  inside=(nsenter --target $! --user --mount --preserve-credentials --wd
    env -u RDMARPC_ADMIN -u XDG_RUNTIME_DIR
    "PATH=/run/build/cmd/rdmarpcd:/run/build/cmd/rdmarpcctl:$PATH")
}

# starts_at PATH PREFIX...: a daemon on the default address takes PATH.
starts_at() {
  : >daemon.out
  "${@:2}" "${another_daemon[@]}" >daemon.out 2>daemon.err &
  daemon=$!
  wait_until is_ready
  same "$(sed -n 's/^admin on unix://p' daemon.out)" "$1"
}

# finds PID PREFIX...
finds() {
  same "$("${@:2}" rdmarpcctl --json status | jq .pid)" "$1"
}

test_the_default_socket_is_found_unaided() {
  private_machine
  user=("${inside[@]}" unshare --map-user=1000 --map-group=1000)
  refuses 1 /run/rdmarpc/admin.sock --admin "${inside[@]}" rdmarpcctl status
  starts_at /run/rdmarpc/admin.sock "${inside[@]}"
  first=$daemon
  starts_at /run/rdmarpc/admin-2.sock "${inside[@]}"
  wait_until grep -q 'another server has the default admin socket' daemon.err
  refuses 1 'admin.sock, .*admin-2.sock' --admin "${inside[@]}" rdmarpcctl status
  kill "$first"
  ends_with 0 "$first"
  finds "$daemon" "${inside[@]}"
  refuses 1 /tmp/rdmarpc-1000/admin.sock sudo "${user[@]}" rdmarpcctl status

  # A server started without a login session is found from one, and the other way round.
  "${inside[@]}" mkdir -p /run/user/1000 /run/elsewhere
  starts_at /run/user/1000/rdmarpc/admin.sock "${user[@]}"
  finds "$daemon" "${user[@]}" env XDG_RUNTIME_DIR=/run/elsewhere
  starts_at /run/elsewhere/rdmarpc/admin.sock "${user[@]}" env XDG_RUNTIME_DIR=/run/elsewhere
  finds "$daemon" "${user[@]}" env XDG_RUNTIME_DIR=/run/elsewhere
  "${inside[@]}" rm -r /run/user
  starts_at /tmp/rdmarpc-1000/admin.sock "${user[@]}"
  finds "$daemon" "${user[@]}"

  # In a folder that others can write to, the socket could be anyone's.
  "${inside[@]}" chmod 777 /tmp/rdmarpc-1000
  expect 1 "${user[@]}" rdmarpcctl status
  starts_at '' "${user[@]}"
  wait_until grep -q 'rdmarpcctl cannot reach this server' daemon.err
}

# certify NAME [CA]
certify() {
  openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 1 -subj "/CN=$1" \
    -keyout "$1.key" -out "$1.pem" -addext subjectAltName=IP:127.0.0.1 \
    ${2:+-CA "$2.pem" -CAkey "$2.key"} 2>/dev/null
}

# as NAME [CA]: sets the array $tls.
as() {
  tls=(--admin-cert "$1.pem" --admin-key "$1.key" --admin-ca "${2:-ca}.pem")
}

# python_client ARGUMENT...: with stubs made from nothing but the installed file.
python_client() {
  meson install -C "$build" --no-rebuild --tags proto --destdir "$PWD/root" >/dev/null
  protoc --proto_path="$(dirname "$(find root -name admin.proto)")" --python_out=. --grpc_out=. \
    --plugin="protoc-gen-grpc=$(command -v grpc_python_plugin)" admin.proto
  PYTHONPATH=. expect 0 /usr/bin/python3 "$source_root/tests/mgmt/client.py" "$@"
}

test_a_python_client() {
  serve "${administered[@]}"
  expect 0 rdmarpc ping --count 4 "${urls[0]}"
  python_client session unix:admin.sock "$daemon"
}

test_tcp_needs_a_certificate_from_the_right_authority() {
  certify ca
  certify other-ca
  certify server ca
  certify operator ca
  certify stranger other-ca
  as server
  serve --admin 127.0.0.1:0 "${tls[@]}"
  RDMARPC_ADMIN=$(sed -n 's/^admin on //p' daemon.out)
  refuses 1 'in use' port "${another_daemon[@]}" --admin "$RDMARPC_ADMIN" "${tls[@]}"

  refuses 2 'mutual TLS' --admin-cert rdmarpcctl drain
  python_client certificates "$RDMARPC_ADMIN"
  as stranger
  refuses 1 'cannot reach' CA rdmarpcctl "${tls[@]}" drain
  as operator other-ca
  refuses 1 'cannot reach' CA rdmarpcctl "${tls[@]}" drain
  as operator
  holds '.state == "serving"' "${tls[@]}" status
  RDMARPC_ADMIN_CERT=operator.pem RDMARPC_ADMIN_KEY=operator.key RDMARPC_ADMIN_CA=ca.pem ctl drain
  holds '.state == "not listening"' "${tls[@]}" status

  refuses 1 'not the key of' pair rdmarpcctl "${tls[@]}" --admin-key server.key status
  refuses 1 'holds no certificate' PEM rdmarpcctl "${tls[@]}" --admin-ca ca.key status
  refuses 1 'cannot read absent' PEM rdmarpcctl "${tls[@]}" --admin-cert absent status
  refuses 2 'no use on a unix socket' HOST:PORT rdmarpcctl "${tls[@]}" --admin unix:a status
}

test_stuck_admin_clients_delay_nothing() {
  serve "${with_metrics[@]}"
  rdmarpcctl events --follow >followed &
  follower=$!
  rdmarpcctl top --interval 100ms >samples &
  wait_until test -s followed -a -s samples
  kill -STOP "$follower" $!
  address=$(sed -n 's|^metrics on http://\(.*\)/metrics|\1|p' daemon.out)
  exec 3<>"/dev/tcp/${address/://}"
  # More events than are kept.
  address=${urls[1]#tcp://}
  for _ in {1..600}; do
    : <>"/dev/tcp/${address/://}"
  done
  expect 0 rdmarpc bench --op write --verify --seconds 200ms "${urls[0]}"
  wait_until is '.counters.connections_closed == 601' stats
  same "$(rdmarpcctl events | wc -l)" 1024
  scrape
  # The follower's socket is full by now.
  stop_daemon TERM
}

# Whether the server has bytes that a client is not taking.
is_backed_up() {
  "${inside[@]}" ss -Htn state established "sport = :${RDMARPC_ADMIN##*:}" | grep -E '^[0-9]+ +[1-9]'
}

test_stuck_tcp_clients_do_not_hold_up_the_exit() {
  # Small socket buffers, which a few hundred events fill.
  launcher=(unshare --map-root-user --net sh -ec 'ip link set lo up
    echo 4096 4096 4096 | tee /proc/sys/net/ipv4/tcp_[rw]mem >/dev/null; exec "$@"' sh)
  "${launcher[@]}" true || skip "it needs a network namespace"
  certify ca
  certify server ca
  as server
  serve --admin 127.0.0.1:0 "${tls[@]}" --shutdown-timeout 0
  inside=(nsenter --target "$daemon" --user --net --preserve-credentials)
  RDMARPC_ADMIN=$(sed -n 's/^admin on //p' daemon.out)
  "${inside[@]}" rdmarpcctl "${tls[@]}" events --follow >followed &
  wait_until test -s followed
  kill -STOP $!
  address=${urls[1]#tcp://}
  "${inside[@]}" bash -c "for _ in {1..400}; do : <>/dev/tcp/${address/://}; done"
  wait_until is_backed_up
  # This one never starts its handshake.
  "${inside[@]}" bash -c "exec 3<>/dev/tcp/${RDMARPC_ADMIN/://}; touch silent; exec sleep 600" &
  wait_until test -e silent
  stop_daemon TERM
}

run_tests

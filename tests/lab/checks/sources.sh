# shellcheck shell=bash
# The address and port that a client connects from.

# siw's ports are TCP's, but the connection manager hands out ports as if they were its own.
ports_that_tcp_has() {
  local range=/proc/sys/net/ipv4/ip_local_port_range usual connection port
  local -a urls
  use_setup siw
  start_daemon --listen "$URL" --listen "rdma://[$GUEST_IP6]" --allow "$GUEST_IP" --allow "$GUEST_IP6" \
    --listen "tcp://$GUEST_IP:2049" --listen "tcp://$GUEST_IP:2050" --listen "tcp://[$GUEST_IP6]:2049"
  usual=$(cat "$range")
  echo 30000 30199 >"$range"
  for _ in {1..100}; do
    # shellcheck disable=SC2034 # It stays open until the check ends.
    exec {connection}<>"/dev/tcp/$GUEST_IP/2049" {connection}<>"/dev/tcp/$GUEST_IP6/2049"
  done
  for _ in {1..20}; do urls+=("$URL" "$URL,source=$GUEST_IP" "rdma://[$GUEST_IP6]"); done
  rdmarpc ping --count 1 "${urls[@]}" >/dev/null

  # Of two ports, TCP often offers the very one that the connection manager has just given out.
  for port in {30200..30218..2}; do
    echo "$port" $((port + 1)) >"$range"
    answers "$URL" || fail "no connection from port $port or the next"
  done

  # Ports that only linger from siw's earlier connections will do.
  for _ in {1..3}; do wait_until 10 answers "$URL"; done

  # Those of TCP's listeners will not.
  echo 2049 2050 >"$range"
  expect_error 'source port is in use; ' rdmarpc ping "$URL"
  echo "$usual" >"$range"
  stop_daemon
}

link_local() {
  use_setup "$1"
  ip address add fe80::88/64 dev dummy0 nodad
  start_daemon --listen 'rdma://[::]' --allow fe80::/10
  rdmarpc ping --count 1 'rdma://[fe80::88%dummy0]'
  stop_daemon
  ip address delete fe80::88/64 dev dummy0
}

# The route decides the device, even if its source address belongs to another interface.
source_on_another_interface() {
  use_setup host
  start_daemon --listen "$URL" --allow "$GUEST_IP"
  on_host ip route add "$GUEST_IP" via "$GUEST_ETH_IP"
  ip route add "$HOST_IP" dev eth0 src "$GUEST_IP"
  rdmarpc ping --count 1 "rdma://$HOST_IP"
  ip route delete "$HOST_IP"
  on_host ip route delete "$GUEST_IP"
  stop_daemon
}

check_on_devices link-local 60 link_local
check tcp-ports-siw 90 ports_that_tcp_has
check route-source-siw 60 source_on_another_interface

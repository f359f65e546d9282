# shellcheck shell=bash
# Where a listener may be, and whose word it takes for a peer's address.

siw_has_a_socket() { [[ $(ss -Hltn 'sport = 20049') ]]; }

siw_is_refused() {
  local host
  unset RDMARPC_ALLOW_SIW
  add_device rxe
  start_daemon --listen rdma://0.0.0.0 --allow 10.0.0.0/8
  answers "rdma://$GUEST_IP"
  add_device siw eth0 late
  wait_until 10 logged 'waiting to listen on rdma://0.0.0.0:20049: .*late, which is siw'
  if siw_has_a_socket; then fail "siw still listens"; fi
  rdma link delete late
  wait_until 20 answers "rdma://$GUEST_IP"
  stop_daemon

  add_device siw eth0 early
  for host in "$GUEST_ETH_IP" "[$GUEST_ETH_IP6]" 0.0.0.0 '[::]'; do
    expect_error 'early, which is siw.*rdma\+tcp://' \
      timeout 20 rdmarpcd --listen "rdma://$host" --wait-for-address
  done
  start_daemon --listen "rdma://$GUEST_IP" --allow 10.0.0.0/8
  answers "rdma://$GUEST_IP"
  stop_daemon

  # As in a container that was given only the other device.
  rm "$(find /dev/infiniband -name 'uverbs*' | sort | tail -n 1)"
  expect_error 'early, which is siw' timeout 20 rdmarpcd --listen rdma://0.0.0.0
}

loopback_is_refused() {
  add_device rxe
  expect_error 'whole fabric; .*rdma\+tcp://' timeout 20 rdmarpcd --listen rdma://127.0.0.1
  expect_error 'whole fabric; .*rdma\+tcp://' timeout 20 rdmarpcd --listen 'rdma://[::1]'
}

# request_is VERDICT SOURCE SERVER CLAIM [ALTERNATE]
request_is() {
  local verdict
  verdict=$(on_host python3 "$SOURCE/tests/lab/cm_request.py" "$2" "$3" 20049 "${@:4}") || true
  [[ $verdict == "$1" ]] || fail "not $*, but: $verdict"
}

claimed_addresses() {
  add_device rxe eth0
  # The kernel asks only that the route to a claimed address leave by the same interface.
  ip route add ::/0 dev eth0
  start_daemon --listen rdma://0.0.0.0 --listen 'rdma://[::]' \
    --allow 10.77.0.0/24 --allow fd77::/64 --allow 127.0.0.0/8
  request_is accepted "$HOST_IP" "$GUEST_ETH_IP" "$HOST_IP"
  request_is accepted "$HOST_IP6" "$GUEST_ETH_IP6" "$HOST_IP6"
  request_is rejected "$HOST_IP" "$GUEST_ETH_IP" 10.77.0.9
  logged "refused 10.77.0.9:40000: it only claims that address.* $HOST_IP"
  request_is rejected "$HOST_IP6" "$GUEST_ETH_IP6" fd77::9
  logged "refused .fd77::9.:40000: it only claims that address.* $HOST_IP6"
  request_is rejected "$HOST_IP6" "$GUEST_ETH_IP6" ::ffff:127.0.0.1
  logged 'refused 127.0.0.1:40000: no peer of this listener'
  # We check one path, and count on the kernel to refuse a second on RoCE.
  request_is rejected "$HOST_IP" "$GUEST_ETH_IP" "$HOST_IP" "$HOST_IP"
  stop_daemon
  expect_counter rejected_handshake 3 3
  ip route delete ::/0 dev eth0
}

several_addresses() {
  use_setup rxe
  ip address add 10.88.0.2/24 dev dummy0
  start_daemon --listen "$URL" --allow 10.88.0.2
  rdmarpc ping --count 1 --source 10.88.0.2 "$URL"
  expect_error 'rejected' rdmarpc ping --count 1 --source "$GUEST_IP" "$URL"
  stop_daemon
  expect_counter rejected_handshake 0 0
  ip address delete 10.88.0.2/24 dev dummy0
}

check listen-siw 120 siw_is_refused
check listen-loopback 60 loopback_is_refused
check listen-claims 120 claimed_addresses
check listen-several-addresses 60 several_addresses

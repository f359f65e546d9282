# shellcheck shell=bash
# Each mistake gets one line with the cause and the fix, and refusals cost the server nothing.

without_a_device() {
  expect_error 'no RDMA device.*rdma\+tcp://' rdmarpcd --listen "rdma://$GUEST_IP"
  expect_error 'no RDMA device.*rdma\+tcp://' rdmarpc ping "rdma://$GUEST_IP"
}

mistakes() {
  use_setup "$1"
  expect_error 'connection refused; check' rdmarpc ping "$URL"
  expect_error 'no RDMA device.*rdma\+tcp://' rdmarpcd --listen "rdma://$GUEST_ETH_IP"
  expect_error 'no RDMA device.*rdma\+tcp://' rdmarpc ping "rdma://$HOST_IP"
  expect_error 'no such address; use' rdmarpcd --listen rdma://10.88.0.99
  expect_error 'no such source address' rdmarpc ping --source 10.88.0.99 "$URL"

  start_daemon --listen rdma://0.0.0.0 --allow 10.99.0.0/16
  expect_error 'port is in use; stop' rdmarpcd --listen rdma://0.0.0.0
  expect_error 'port is in use; stop' timeout 20 rdmarpcd --listen "$URL" --wait-for-address
  stop_daemon

  start_daemon --listen "$URL" --allow 10.99.0.0/16
  expect_error 'port is in use; stop' rdmarpcd --listen "$URL"
  expect_error 'port is in use; stop' rdmarpcd --listen rdma://0.0.0.0
  expect_error 'rejected.*allow list' rdmarpc ping "$URL"
  stop_daemon
  expect_counter rejected_not_allowed 1 1
  expect_counter connections_opened 0 0
}

# The kernel's resolver can overlook a prompt answer to ARP, and then sleeps for its whole timeout.
unknown_neighbours() {
  add_device rxe
  for _ in {1..10}; do
    ip neighbour flush dev eth0
    expect_error 'no RDMA device' rdmarpc ping "rdma://$HOST_IP"
  done
  # An address that nobody answers for is asked for again and again, until our own time is up.
  expect_error 'no answer|timed out' rdmarpc ping --handshake-timeout 1s rdma://10.77.0.99
}

check errors-neighbours 120 unknown_neighbours
check errors-no-device 60 without_a_device
check errors-rxe 90 mistakes rxe
long_check errors-siw 90 mistakes siw

# shellcheck shell=bash
# Devices and addresses come and go under a running daemon.

SPARE_IP=10.89.0.1

holdings() {
  local kind descriptors=("/proc/$DAEMON_PID/fd"/*)
  for kind in qp mr cq pd cm_id; do
    echo -n "$kind=$(resources "$kind") "
  done
  echo "descriptors=${#descriptors[@]}"
}

holds() {
  local now
  now=$(holdings)
  [[ $now == "$1" ]] || { echo "held: $now"; return 1; }
}

# librdmacm lets go of a removed device only while another remains.
add_spare() {
  ip link add dummy1 up type dummy
  ip address add "$SPARE_IP/24" dev dummy1
  add_device "$1" dummy1 spare
}

# This blocks for as long as any process has the device open.
remove_device() { timeout 30 rdma link delete r0; }

cycles() {
  local before
  local -a urls
  use_setup "$1"
  start_daemon --listen "$URL" --allow "$GUEST_IP"
  before=$(holdings)
  echo "before: $before"
  [[ $before == 'qp=0 mr=0 '*' cm_id=1 '* ]] || fail "'rdma resource' does not show the listener alone"
  for _ in {1..500}; do urls+=("$URL"); done
  rdmarpc ping --count 1 "${urls[@]}" >/dev/null
  wait_until 20 holds "$before"
  stop_daemon
  expect_counter connections_opened 500 500
  expect_counter connections_closed 500 500
  expect_counter connection_faults 0 0
}

removal_under_load() {
  local before op job
  local -a load
  use_both_processors
  use_setup "$1"
  add_spare "$1"
  start_daemon --listen "$URL" --listen "rdma://$SPARE_IP" --allow 10.0.0.0/8
  before=$(holdings)
  echo "before: $before"
  for op in read write; do
    rdmarpc bench "$URL" --op "$op" --size 64K --depth 2 --connections 2 --seconds 100 --verify &
    load+=($!)
  done
  wait_until 30 holds_at_least qp 8
  # Each end starts with one region, and gets more only by carrying calls.
  wait_until 30 holds_at_least mr 12

  remove_device
  for job in "${load[@]}"; do
    wait "$job" || (($? == 1)) || fail "a client crashed"
  done
  answers "rdma://$SPARE_IP"

  add_device "$1"
  wait_until 20 answers "$URL"
  rdmarpc bench "$URL" --op write --size 256K --seconds 0.2 --verify
  wait_until 20 holds "$before"
  stop_daemon
}

# The connection manager tells a wildcard listener nothing.
removal_under_wildcard() {
  use_setup "$1"
  add_spare "$1"
  start_daemon --listen rdma://0.0.0.0 --allow 10.0.0.0/8
  answers "$URL"
  remove_device
  add_device "$1"
  wait_until 20 answers "$URL"
  stop_daemon
}

# At boot the daemon may start before the device, and the device before its address.
late_address() {
  start_daemon --listen "rdma://$SPARE_IP" --allow 10.0.0.0/8 --wait-for-address
  wait_until 10 logged 'waiting to listen.*no RDMA device'
  ip link add dummy1 up type dummy
  add_device "$1" dummy1
  wait_until 10 logged 'waiting to listen.*no such address'
  ip address add "$SPARE_IP/24" dev dummy1
  wait_until 20 answers "rdma://$SPARE_IP"
  stop_daemon
}

# The kernel reports a failover only if the hardware address changes, as it does with IPoIB.
bond_failover() {
  modprobe bonding max_bonds=0
  ip -batch - <<BOND
link add bond0 type bond mode active-backup fail_over_mac active
link add leg0 master bond0 type dummy
link add leg1 master bond0 type dummy
link set bond0 up
address add $SPARE_IP/24 dev bond0
BOND
  use_setup rxe
  add_device rxe bond0 bonded
  # shellcheck disable=SC2034 # serve and mount_nfs read it.
  SERVER_IP=$SPARE_IP URL=rdma://$SPARE_IP:20049
  serve --no-root-squash
  mount_nfs mnt
  echo before >mnt/file

  ip link set bond0 type bond active_slave leg1
  wait_until 10 logged 'lost the listener.*moved'
  wait_until 20 answers "$URL"
  echo after >>mnt/file
  diff "$EXPORT/file" <(printf '%s\n' before after)
  umount mnt
  stop_daemon
  # Linux 6.12's client keeps its old queue pair for ever, so the device cannot be deleted.
  discard_guest_afterwards
}

check_on_devices cycles 400 cycles
check_on_devices removal 120 removal_under_load
check_on_devices removal-wildcard 90 removal_under_wildcard
check_on_devices late-address 60 late_address
check bond-failover 120 bond_failover

# shellcheck shell=bash
# What a NIC would feel, on rxe: how often memory is registered, and where it and the threads lie.

# The kernel numbers a device's regions in turn, so a new one has the count of all before it.
registrations() {
  wait_until 20 has_no_region
  rdmarpc bench "$URL" --depth 1 --seconds 100 >/dev/null &
  local probe=$!
  wait_until 20 holds_at_least mr 2
  rdma resource show mr | sed -nE 's/.* mrn ([0-9]+) .*/\1/p' | sort -n | sed -n 1p
  kill "$probe"
  wait "$probe" || true
}

has_no_region() { (($(resources mr) == 0)); }

# count_during ARGUMENT...: sets MADE to the regions that both ends registered during a benchmark.
count_during() {
  local before
  before=$(registrations)
  rdmarpc bench "$URL" --verify "$@"
  MADE=$(($(registrations) - before))
  echo "$MADE regions were registered"
}

full_pool() {
  use_both_processors
  use_setup rxe
  start_daemon --listen "$URL" --allow "$GUEST_IP" --shards 8 --pool-budget 1M --max-payload 64K
  count_during --op write --size 64K --max-payload 64K --connections 8 --depth 4 --seconds 8
  stop_daemon
  expect_counter pool_waits 300
  expect_counter remote_invalidations 500
  expect_counter connection_faults 0 0
  # Each connection has up to two batches of contexts at each end, and four chunk buffers. The pool
  # has 15 slabs, and the probes take the rest.
  ((MADE <= 8 * (4 + 4) + 15 + 15)) || fail "memory was registered for calls"
}

# without_windows [ARGUMENT...]
without_windows() {
  use_setup rxe
  start_daemon --listen "$URL" --allow "$GUEST_IP"
  count_during --op read --size 8K --seconds 2 "$@"
  stop_daemon
  expect_counter remote_invalidations 0 0
  expect_counter write_chunks 50 "$MADE"
}

as_outside_the_lab() {
  unset RDMARPC_ALLOW_RXE_WINDOWS
  without_windows --depth 1
}

# The guest has one node and rxe names none, so the daemon is shown a node that has only CPU 1.
start_near_cpu_1() {
  echo 1 >cpulist
  # shellcheck disable=SC2016,SC2034 # The inner shell expands it, and start_daemon reads it.
  DAEMON_PREFIX=(unshare --mount sh -ec '
    mount --bind cpulist /sys/devices/system/node/node0/cpulist
    mount -t tmpfs none /sys/class/infiniband/r0
    mkdir /sys/class/infiniband/r0/device
    echo 0 >/sys/class/infiniband/r0/device/numa_node
    exec "$@"' -)
  serve --no-root-squash "$@"
  head -c 100000 /dev/urandom >original
  rdmarpc put original "$URL$EXPORT/file$RANDOM"
  rdmarpc bench "$URL" --op write --size 1M --seconds 60 >/dev/null &
  LOAD=$!
  wait_until 20 holds_an_arena
}

holds_an_arena() { rdma resource show mr | grep " mrlen $((12 << 20)) " >/dev/null; }

# expect_cpus THREAD LIST
expect_cpus() {
  local lists
  # A helper thread may end meanwhile, which grep takes for an error.
  lists=$({ grep -sh -A99 "^Name:.$1" "/proc/$DAEMON_PID/task"/*/status || true; } |
    sed -n 's/^Cpus_allowed_list:.//p' | sort | paste -sd ' ')
  [[ $lists =~ ^$2$ ]] || fail "$1 may run on '$lists'"
}

stop_load_and_daemon() {
  kill -KILL "$LOAD"
  wait "$LOAD" || true
  stop_daemon
}

placement() {
  use_both_processors
  use_setup rxe
  start_near_cpu_1
  # One shard is the lock manager's, and the node has room for one of the other two.
  expect_cpus rpc-shard '0-1 0-1 1'
  expect_cpus rpc-worker '1( 1)*'
  grep ' prefer:0 ' "/proc/$DAEMON_PID/numa_maps"
  grep -q '^VmFlags:.* hg' "/proc/$DAEMON_PID/smaps" || fail "no arena asks for huge pages"
  stop_load_and_daemon

  start_near_cpu_1 --no-numa-placement --cpus 0
  expect_cpus rpc-shard '0 0-1'
  expect_cpus rpc-worker '0-1( 0-1)*'
  if grep ' prefer:' "/proc/$DAEMON_PID/numa_maps"; then fail "memory was placed"; fi
  stop_load_and_daemon
}

check registration-full-pool 120 full_pool
check registration-without-windows 90 without_windows --no-memory-windows
check registration-rxe-default 90 as_outside_the_lab
check registration-placement 120 placement

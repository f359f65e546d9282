# shellcheck shell=bash
# Sessions over two RDMA devices, of which one is deleted.

SECOND_IP=10.89.0.1

add_second_device() {
  ip link add dummy1 mtu 9000 up type dummy
  ip address add "$SECOND_IP/24" dev dummy1
  add_device "$1" dummy1 r1
}

# calls_on DEVICE: by the server's count, those of the least busy of the two sessions, or 0.
calls_on() {
  rdmarpcctl --admin "unix:$WORK/admin.sock" --json connections |
    jq "[.connections[] | select(.device == \"$1\").calls] | if length == 2 then min else 0 end"
}

has_carried() { (($(calls_on "$1") >= $2)); }

deletion_under_load() {
  local op job before
  local -a load
  use_both_processors
  use_setup "$1"
  add_second_device "$1"
  start_daemon --listen "$URL" --listen "rdma://$SECOND_IP" --allow 10.0.0.0/8 \
    --admin "unix:$WORK/admin.sock"
  # No heartbeat fails a path here, however slow the guest. A job starts with SIGINT ignored.
  for op in read write; do
    env --default-signal=INT rdmarpc bench "$URL" "rdma://$SECOND_IP" --policy round-robin \
      --heartbeat-timeout 1min --op "$op" --size 64K --depth 8 --verify --seconds 600 --json \
      >"$op.json" &
    load+=($!)
  done
  wait_until 40 has_carried r0 100

  timeout 30 rdma link delete r0
  before=$(calls_on r1)
  wait_until 40 has_carried r1 $((before + 200))
  kill -INT "${load[@]}"
  for job in "${load[@]}"; do wait "$job"; done
  cat read.json write.json
  # Each call was sent once, or once more if it was on the device that went.
  jq --slurp --exit-status 'length == 2 and all(.verify and .errors == 0 and
      (.paths[0] | (.up | not) and .failures >= 1 and .calls >= 50) and
      (.paths[1] | .up and .failures == 0 and .calls >= 200) and
      ([.paths[] | .calls - .resends] | add) == .calls) and any(.paths[1].resends > 0)' \
    read.json write.json
  stop_daemon
}

has_begun() { [[ -n $(find "$1" -name '.rdmarpc-*' -size +1024k) ]]; }

# The kernel's server knows nothing of sessions, and has MOUNT elsewhere.
deletion_under_put() {
  local job size
  add_device "$1"
  add_second_device "$1"
  mkdir export
  start_kernel_server "$WORK/export"
  head -c 30000003 /dev/urandom >original
  rdmarpc put --max-payload 32K --heartbeat-timeout 1min original \
    "rdma://$GUEST_IP,rdma://$SECOND_IP,priority=1$WORK/export/copy" 2>warnings &
  job=$!
  wait_until 30 has_begun export
  timeout 30 rdma link delete r0
  wait "$job"
  grep "rdma://$GUEST_IP is down" warnings
  cmp original export/copy
  [[ $(ls -A export) == copy ]] || fail "a temporary file is left"

  # Now the first path is down from the start.
  for size in 0 1000003; do
    head -c "$size" original >export/part
    rdmarpc get "rdma://$GUEST_IP,rdma://$SECOND_IP$WORK/export/part" part
    cmp export/part part
  done
}

check paths-rxe 150 deletion_under_load rxe
long_check paths-siw 150 deletion_under_load siw
check paths-put-kernel-rxe 150 deletion_under_put rxe

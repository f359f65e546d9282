# shellcheck shell=bash
# The library on real devices: the suites of the libtirpc bridge and of fork, and the examples as
# users build them.

bridge_suite() {
  add_device "$1"
  RDMARPC_TEST_URL=rdma://$GUEST_IP:0 "$BUILD/tests/tirpc/tirpc_test" --report_level=short --color_output=no
}

fork_suite() {
  add_device "$1"
  RDMARPC_TEST_URL=rdma://$GUEST_IP:0 "$BUILD/tests/clnt/fork_test" --report_level=short --color_output=no
}

# shellcheck disable=SC2154 # start_example sets the port.
examples() {
  local device name out=$SHARED/outside
  # shellcheck source=tests/install/lib.sh
  source "$SOURCE/tests/install/lib.sh"
  # As the build's owner, since installing leaves a log there.
  mkdir -m 777 "$out"
  # shellcheck disable=SC2016 # The inner shell expands it.
  on_host setpriv --reuid="$(stat -c %u "$BUILD")" bash -euo pipefail -c '
    source "$1/tests/install/lib.sh"
    install_fresh "$2" "$3"
    build_example "$1/examples/kv" "$3/kv"
    build_example "$1/examples/kv" "$3/kv-tcp" CPPFLAGS=-DKV_TCP
    build_example "$1/examples/blob" "$3/blob" -j2
    ln -s "$libdir" "$3/lib"' - "$SOURCE" "$BUILD" "$out"
  export LD_LIBRARY_PATH=$out/lib BLOB_ADMIN=off

  for device in rxe siw; do
    add_device "$device"
    for name in kv blob; do
      start_example "$out/$name/$name-server" "rdma://$GUEST_IP:0" "$GUEST_IP"
      store_and_fetch "$out/$name/$name-client" "rdma://$GUEST_IP:$port"
      stop_example
      echo "$name works on $device"
    done
    rdma link delete r0
  done

  start_rpcbind
  start_example "$out/kv-tcp/kv-server"
  store_and_fetch "$out/kv-tcp/kv-client" 127.0.0.1
  stop_example
}

check library-examples 240 examples
check_on_devices library-bridge 240 bridge_suite
check_on_devices library-fork 120 fork_suite

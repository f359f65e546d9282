# shellcheck shell=bash
# The suites that need a device, or run on every fabric or transport.

# suite DEVICE PROGRAM [ARGUMENT...]: as an ordinary user, whom the kernel forgives less.
suite() {
  use_both_processors
  add_device "$1"
  RDMARPC_TEST_URL=rdma://$GUEST_IP:0 "${AS_USER[@]}" "$BUILD/tests/xprt/$2" \
    --report_level=short --color_output=no "${@:3}"
}

# siw's loopback is otherwise so quick that data has arrived by the time it has been sent.
with_delay() {
  tc qdisc add dev lo root netem delay 20ms
  "$@"
  tc qdisc delete dev lo root
}

check verbs-rxe 120 suite rxe fabric/verbs/verbs_test
check verbs-siw 120 with_delay suite siw fabric/verbs/verbs_test --run_test=any_device
for device in rxe siw; do
  check "contract-$device" 120 suite "$device" fabric/memory/fabric_contract_test --run_test=contract
done
check transport-rxe 400 suite rxe transport_test
long_check transport-siw 400 suite siw transport_test

# shellcheck shell=bash
# The suites that run on every fabric or transport, on real devices.

# suite DEVICE PROGRAM [ARGUMENT...]
suite() {
  add_device "$1"
  RDMARPC_TEST_URL=rdma://$GUEST_IP:0 "$BUILD/tests/xprt/$2" --report_level=short --color_output=no "${@:3}"
}

for device in rxe siw; do
  check "contract-$device" 120 suite "$device" fabric/memory/fabric_contract_test --run_test=contract
done

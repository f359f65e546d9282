memory_fabric_dep = declare_dependency(
  link_with: static_library('memory_fabric',
    'domain.cc', 'end.cc', 'endpoint.cc', 'listener.cc', 'memory_fabric.cc', 'scheduler.cc',
    'window.cc', 'work.cc',
    dependencies: rdmarpc_dep,
  ),
  dependencies: rdmarpc_dep,
)

# The lab runs this in the guest too, with RDMARPC_TEST_URL=rdma://ADDRESS.
fabric_contract_test = executable('fabric_contract_test', 'strictness_test.cc', '../contract_test.cc',
  dependencies: [test_dep, memory_fabric_dep],
)
test('fabric_contract', fabric_contract_test, suite: 'host')

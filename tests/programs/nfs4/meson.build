# The fuzzer and the soak use this client too.
nfs4_client_dep = declare_dependency(
  link_with: static_library('nfs4_test_client', 'client.cc', 'compound.cc',
    cpp_args: '-O0',
    dependencies: rdmarpc_dep,
  ),
  dependencies: rdmarpc_dep,
)

test('nfs4',
  executable('nfs4_test', 'attributes_test.cc', 'delegations_test.cc', 'extensions_test.cc',
    'limits_test.cc', 'names_test.cc', 'opens_test.cc', 'rdma_test.cc', 'recovery_test.cc',
    'served.cc', 'sessions_test.cc', 'simulation_test.cc',
    dependencies: [nfs3_test_dep, nfs4_client_dep, stepped_dep],
  ),
  suite: ['host', 'threads'],
  timeout: 180,
)

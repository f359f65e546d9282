stepped_dep = declare_dependency(
  link_with: static_library('stepped',
    'fixture.cc', 'schedule.cc', 'scripted_peer.cc', 'service.cc', 'stepped.cc', 'wire.cc',
    cpp_args: '-DBOOST_TEST_DYN_LINK',
    dependencies: rdmarpc_dep,
  ),
  dependencies: memory_fabric_dep,
)

rdma_test = executable('rdma_test',
  'chunks_test.cc', 'header_test.cc', 'registration_test.cc', 'requester_test.cc',
  'resources_test.cc', 'sharing_test.cc', 'simulation_test.cc',
  dependencies: [test_dep, stepped_dep],
)
test('rdma', rdma_test,
  env: get_option('b_sanitize') == 'none' ? {} : {'RDMARPC_SCHEDULES': '1000'},
  suite: 'host',
  timeout: 300,
)

fast_path_test = executable('fast_path_test', 'fast_path_test.cc',
  dependencies: [test_dep, stepped_dep],
)
test('rdma_fast_path', fast_path_test, suite: 'host', timeout: 120)

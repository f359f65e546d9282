test('driver', executable('driver_test', 'driver_test.cc', dependencies: test_dep),
  suite: ['host', 'threads'],
  timeout: 300,
)

# The lab runs the same executable on rdma://.
test('fork', executable('fork_test', 'fork_test.cc', dependencies: test_dep),
  suite: 'host',
  timeout: 300,
)

test('session',
  executable('session_test', 'dead_path_test.cc', 'session_test.cc', dependencies: test_dep),
  suite: ['host', 'threads'],
  timeout: 300,
)

test('session-simulation',
  executable('session_simulation_test', 'failover_test.cc', 'limits_test.cc',
    dependencies: [test_dep, stepped_dep],
  ),
  suite: 'host',
  timeout: 300,
)

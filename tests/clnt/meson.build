test('session', executable('session_test', 'session_test.cc', dependencies: test_dep),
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

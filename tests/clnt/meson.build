test('session', executable('session_test', 'session_test.cc', dependencies: test_dep),
  suite: ['host', 'threads'],
  timeout: 300,
)

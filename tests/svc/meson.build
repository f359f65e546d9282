test('svc',
  executable('svc_test',
    'auth/authenticators_test.cc', 'calls/dispatch_test.cc', 'calls/typed_results_test.cc',
    'calls/waiting_test.cc', 'outgoing/call_cache_test.cc',
    dependencies: test_dep,
  ),
  suite: ['host', 'threads'],
  timeout: 300,
)

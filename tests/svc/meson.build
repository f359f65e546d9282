test('svc',
  executable('svc_test', 'call_cache_test.cc', 'dispatch_test.cc', 'typed_results_test.cc',
    dependencies: test_dep,
  ),
  suite: ['host', 'threads'],
  timeout: 300,
)

test('svc',
  executable('svc_test', 'dispatch_test.cc', 'typed_results_test.cc',
    dependencies: test_dep,
  ),
  suite: ['host', 'threads'],
  timeout: 300,
)

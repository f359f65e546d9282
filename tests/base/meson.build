test('base',
  executable('base_test', 'base_test.cc', 'histogram_test.cc', 'machine_test.cc',
    dependencies: test_dep,
  ),
  suite: 'host',
)

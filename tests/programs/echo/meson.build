test('echo',
  executable('echo_test', 'echo_test.cc', dependencies: [test_dep, echo_dep]),
  suite: 'host',
)

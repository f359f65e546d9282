test('rpc',
  executable('rpc_test', 'wire_test.cc', dependencies: [test_dep, dependency('libtirpc')]),
  suite: 'host',
)

test('gateway',
  executable('gateway_test', 'binding_test.cc', 'relay_test.cc', 'server_test.cc',
    dependencies: [test_dep, stepped_dep, gateway_dep, rpcgen_deps['kv']],
  ),
  env: {'RDMARPC_TEST_RESULTS': meson.current_source_dir() / 'results.txt'},
  suite: ['host', 'threads'],
  timeout: 300,
)

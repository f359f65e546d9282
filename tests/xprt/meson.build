# The lab runs the same executable on rdma://.
transport_test = executable('transport_test', 'buffers_test.cc', 'transport_test.cc',
  dependencies: test_dep,
)
foreach name, url : {
  'tcp': 'tcp://127.0.0.1',
  'tcp-ipv6': 'tcp://[::1]',
  'iwarp': 'rdma+tcp://127.0.0.1',
  'iwarp-ipv6': 'rdma+tcp://[::1]',
}
  test('transport-' + name, transport_test,
    env: {'RDMARPC_TEST_URL': url},
    suite: name.endswith('ipv6') ? ['host'] : ['host', 'threads'],
    timeout: 300,
  )
endforeach

test('tcp',
  executable('tcp_test', 'tcp/peer_test.cc',
    dependencies: [test_dep, dependency('libtirpc')],
  ),
  suite: 'host',
  timeout: 300,
)

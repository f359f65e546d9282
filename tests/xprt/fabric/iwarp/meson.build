test('iwarp',
  executable('iwarp_test', 'handshake_test.cc', 'stream_test.cc', dependencies: test_dep),
  suite: 'host',
)

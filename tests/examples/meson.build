# tests/install builds and runs the examples themselves.
test('tarfs-archive', executable('archive_test', 'archive_test.cc', dependencies: test_dep),
  suite: 'host',
  timeout: 120,
)

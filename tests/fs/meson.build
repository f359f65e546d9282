test('fs',
  executable('fs_test', 'contract_test.cc', 'memory_test.cc', 'posix/residency_test.cc',
    'posix/walk_test.cc',
    dependencies: nfs3_test_dep,
  ),
  suite: ['host', 'threads'],
  timeout: 120,
)

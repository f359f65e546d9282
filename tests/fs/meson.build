test('fs',
  executable('fs_test', 'contract_test.cc', 'memory_test.cc', 'posix/cache_test.cc',
    'posix/residency_test.cc', 'posix/search_test.cc', 'posix/slow_disk.cc', 'posix/waits_test.cc',
    'posix/walk_test.cc', '../programs/nfs3/file_systems.cc',
    dependencies: nfs3_test_dep,
  ),
  suite: ['host', 'threads'],
  timeout: 120,
)

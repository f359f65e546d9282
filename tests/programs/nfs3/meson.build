nfs3_test_dep = declare_dependency(
  link_with: static_library('nfs3_test_support', 'support.cc', dependencies: nfs3_dep),
  dependencies: [test_dep, nfs3_dep],
)

test('nfs3-faults',
  executable('faults_test', 'acl_test.cc', 'backends_test.cc', 'client_faults_test.cc', 'client_test.cc',
    'client_trees_test.cc', 'create_test.cc', 'faults_test.cc', 'in_process.cc', 'on_shard_test.cc',
    'slow_storage_test.cc', 'file_pages_test.cc',
    dependencies: nfs3_test_dep,
  ),
  suite: ['host', 'threads'],
  timeout: 300,
)

nfs3_daemon_test = executable('daemon_test', 'attributes_test.cc', 'callers_test.cc',
  'exports_test.cc', 'file_systems.cc', 'file_systems_test.cc', 'frozen_test.cc', 'handles_test.cc',
  'libnfs_test.cc', 'mount_test.cc', 'moves_test.cc', 'nested_test.cc',
  dependencies: [nfs3_test_dep, dependency('libnfs')],
)
foreach mode : ['kernel', 'index', 'user']
  test('nfs3-' + mode, nfs3_daemon_test,
    env: {'RDMARPCD': rdmarpcd.full_path(), 'RDMARPC_TEST_NFS': mode},
    depends: rdmarpcd,
    suite: 'host',
    timeout: 180,
  )
endforeach

# For tests/lab/checks/nfs-*.sh.
executable('workload', 'workload.cc', include_directories: includes, dependencies: fmt_dep)

test_dep = declare_dependency(
  link_whole: static_library('test_main', 'support/main.cc', cpp_args: '-DBOOST_TEST_DYN_LINK'),
  # Optimising test cases would take far longer than it saves.
  compile_args: ['-DBOOST_TEST_DYN_LINK', '-O0'],
  dependencies: [rdmarpc_dep, dependency('boost', modules: 'unit_test_framework')],
)

# Suite 'host' runs anywhere. Suite 'threads' is the part of it that also runs under TSan.
subdir('xprt/fabric/memory')
subdir('base')
subdir('runtime')
subdir('rpc')
subdir('xprt/fabric/iwarp')
subdir('xprt/fabric/verbs')
subdir('xprt')
subdir('xprt/rdma')
subdir('svc')
subdir('clnt')
subdir('tirpc')
subdir('programs/echo')
subdir('programs/nfs3')
subdir('fs')
subdir('programs/nlm')
subdir('programs/nfs4')
subdir('programs/gateway')
subdir('cmd')
subdir('interop')
if get_option('mgmt')
  subdir('mgmt')
  subdir('soak')
  subdir('surface')
endif
subdir('limits')
subdir('examples')
subdir('install')
subdir('lab')
if get_option('fuzzers')
  subdir('fuzz')
endif

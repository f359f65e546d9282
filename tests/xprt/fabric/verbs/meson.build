# It needs a device, so the lab runs it.
executable('verbs_test', 'verbs_test.cc', 'spy.cc',
  dependencies: [test_dep, memory_fabric_dep, dependency('dl')],
)

test('runtime',
  executable('runtime_test', 'loop_loan_test.cc', 'loop_test.cc', 'spin_test.cc', 'task_test.cc',
    'timer_test.cc',
    dependencies: test_dep,
  ),
  suite: 'host',
  timeout: 300,
)

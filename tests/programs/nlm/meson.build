test('nlm',
  executable('nlm_test', 'lock_manager_test.cc', 'registration_test.cc', dependencies: nfs3_test_dep),
  suite: ['host', 'threads'],
  timeout: 180,
)

# For tests/lab/locks.sh.
executable('locker', 'locker.cc')

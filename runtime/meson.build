library_sources += files(
  'executor.cc', 'helper_threads.cc', 'loop.cc', 'loop_loan.cc', 'spin.cc', 'task.cc',
  'memory/admission.cc', 'memory/arena.cc',
  'memory/mapping.cc', 'memory/pool.cc', 'memory/shard_pool.cc', 'memory/shares.cc',
)

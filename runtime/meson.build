library_sources += files(
  'executor.cc', 'helper_threads.cc', 'loop.cc', 'spin.cc', 'task.cc',
  'memory/admission.cc',
  'memory/client_quota.cc', 'memory/mapping.cc', 'memory/pool.cc', 'memory/shard_pool.cc',
)

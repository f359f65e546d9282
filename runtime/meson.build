library_sources += files(
  'helper_threads.cc', 'loop.cc', 'spin.cc',
  'memory/client_quota.cc', 'memory/mapping.cc', 'memory/pool.cc', 'memory/shard_pool.cc',
)

library_sources += files(
  'connection.cc', 'helper_threads.cc', 'loop.cc', 'socket.cc', 'spin.cc', 'transport.cc',
  'memory/mapping.cc', 'memory/pool.cc', 'memory/shard_pool.cc', 'memory/share.cc',
)
subdir('fabric/iwarp')
subdir('fabric/verbs')
subdir('rdma')
subdir('tcp')

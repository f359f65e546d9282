library_sources += files(
  'connection.cc', 'transport.cc',
  'core/helper_threads.cc', 'core/loop.cc', 'core/peer_origin.cc', 'core/socket.cc',
  'core/spin.cc',
  'memory/mapping.cc', 'memory/pool.cc', 'memory/shard_pool.cc', 'memory/share.cc',
)
subdir('fabric/iwarp')
subdir('fabric/verbs')
subdir('rdma')
subdir('tcp')

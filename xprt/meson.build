library_sources += files(
  'connection.cc', 'transport.cc',
  'net/connection_limiter.cc', 'net/peer_origin.cc', 'net/socket.cc',
  'fabric/send_queue.cc',
)
subdir('fabric/iwarp')
subdir('fabric/verbs')
subdir('rdma')
subdir('tcp')

library_sources += files(
  'connection.cc', 'transport.cc',
  'net/connection_limiter.cc', 'net/peer_origin.cc', 'net/socket.cc', 'net/timeouts.cc',
  'fabric/accept_queue.cc', 'fabric/managed_endpoint.cc', 'fabric/send_queue.cc',
)
subdir('fabric/iwarp')
subdir('fabric/verbs')
subdir('rdma')
subdir('tcp')

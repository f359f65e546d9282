library_sources += files(
  'connection.cc', 'transport.cc',
  'net/connection_limiter.cc', 'net/peer_origin.cc', 'net/socket.cc', 'net/timeouts.cc',
  'fabric/accept_queue.cc', 'fabric/managed_endpoint.cc',
)
library_sources += files('file_pages.cc', 'udp/transport.cc')
subdir('fabric/iwarp')
subdir('fabric/verbs')
subdir('tcp')
# The unity build compiles consecutive sources of this list as one unit, and inlines only within a
# unit. So send_queue.cc is listed just before rdma/, its main user.
library_sources += files('fabric/send_queue.cc')
subdir('rdma')

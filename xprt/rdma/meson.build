library_sources += files(
  'chunk_buffers.cc', 'connection.cc', 'contexts.cc', 'listener.cc', 'pull.cc', 'push.cc',
  'requester.cc', 'responder.cc', 'transport.cc',
)

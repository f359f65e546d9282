library_sources += files(
  'connection.cc', 'contexts.cc', 'listener.cc', 'pull.cc', 'push.cc', 'requester.cc',
  'responder.cc', 'transport.cc',
)

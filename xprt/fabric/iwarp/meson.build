library_sources += files(
  'endpoint.cc', 'fabric.cc', 'fpdu.cc', 'handshake.cc', 'keys.cc', 'receiver.cc', 'sender.cc',
)

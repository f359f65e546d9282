library_sources += files(
  'endpoint.cc', 'fabric.cc', 'fpdu.cc', 'handshake.cc', 'keys.cc', 'linger.cc',
  'receiver.cc', 'sender.cc',
)

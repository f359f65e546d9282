library_sources += files(
  'arguments.cc', 'at_exit.cc', 'caller_xprt.cc', 'client.cc', 'destination.cc', 'errors.cc', 'inbox.cc',
  'listener.cc', 'options.cc', 'rpcgen.cc', 'stream.cc', 'stream_client.cc',
)
tirpc_dep = dependency('libtirpc', include_type: 'system')
library_deps += tirpc_dep

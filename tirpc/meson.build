library_sources += files(
  'caller_xprt.cc', 'client.cc', 'destination.cc', 'errors.cc', 'inbox.cc', 'listener.cc', 'options.cc',
  'rpcgen.cc', 'stream.cc',
)
tirpc_dep = dependency('libtirpc', include_type: 'system')
library_deps += tirpc_dep

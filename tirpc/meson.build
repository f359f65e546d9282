library_sources += files(
  'at_exit.cc', 'errors.cc', 'options.cc', 'stream.cc',
  'client/arguments.cc', 'client/client.cc', 'client/destination.cc', 'client/stream_client.cc',
  'server/caller_xprt.cc', 'server/inbox.cc', 'server/listener.cc', 'server/rpcgen.cc',
)
tirpc_dep = dependency('libtirpc', include_type: 'system')
library_deps += tirpc_dep

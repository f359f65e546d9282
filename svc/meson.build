library_sources += files(
  'acceptor.cc', 'call.cc', 'call_state.cc', 'dispatch.cc', 'engine.cc', 'event_log.cc',
  'gate.cc', 'inspector.cc', 'server_state.cc',
  'outgoing_call.cc', 'peer.cc', 'program.cc', 'program_table.cc', 'reply_cache.cc', 'resolve.cc',
  'server.cc', 'shard.cc', 'workers.cc', 'reply_log.cc', 'session_program.cc', 'sessions.cc',
  'stored_reply.cc', 'typed_results.cc', 'call_cache.cc',
)

library_sources += files('rpcbind.cc')
library_deps += dependency('libtirpc', include_type: 'system')

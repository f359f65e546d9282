# The unity build inlines only between neighbours, so shards/ follows calls/.
library_sources += files(
  'acceptor.cc', 'options.cc', 'resolve.cc', 'rpcbind.cc', 'server.cc', 'server_state.cc',
  'auth/authenticators.cc',
  'calls/call.cc', 'calls/call_state.cc', 'calls/dispatch.cc', 'calls/program.cc',
  'calls/program_table.cc', 'calls/typed_results.cc', 'calls/workers.cc',
  'shards/engine.cc', 'shards/peer.cc', 'shards/shard.cc',
  'calls/parked_calls.cc', 'calls/wait.cc', 'shards/backlog.cc', 'shards/watchdog.cc',
  'inspection/event_log.cc', 'inspection/inspector.cc', 'inspection/stuck_domains.cc',
  'outgoing/call_cache.cc', 'outgoing/outgoing_call.cc',
  'replay/eviction_order.cc', 'replay/reply_cache.cc', 'replay/reply_log.cc',
  'replay/session_program.cc', 'replay/sessions.cc', 'replay/stored_reply.cc',
)
library_deps += dependency('libtirpc', include_type: 'system')

gateway_dep = declare_dependency(
  link_with: static_library('gateway',
    'binding.cc', 'callbacks.cc', 'compound.cc', 'dial.cc', 'gateway.cc', 'pending_calls.cc',
    'relay.cc', 'upstream.cc',
    dependencies: rdmarpc_dep,
  ),
  dependencies: rdmarpc_dep,
)

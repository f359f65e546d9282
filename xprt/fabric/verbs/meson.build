library_sources += files(
  'cm_id.cc',
  'completion_queue.cc',
  'device.cc',
  'domain.cc',
  'endpoint.cc',
  'fabric.cc',
  'listen_policy.cc',
  'listener.cc',
  'queue_pair.cc',
)
library_deps += [dependency('libibverbs'), dependency('librdmacm')]

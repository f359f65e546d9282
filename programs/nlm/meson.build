# They are part of librdmarpc-nfs.
nlm_sources = files(
  'call_attempt.cc',
  'call_order.cc',
  'core.cc',
  'grants.cc',
  'lock_manager.cc',
  'nlm_program.cc',
  'outbox.cc',
  'portmapper.cc',
  'advertiser.cc',
  'procedures.cc',
  'registration.cc',
  'status_monitor.cc',
)

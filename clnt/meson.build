library_sources += files(
  'client.cc', 'driver.cc', 'leg.cc', 'link.cc', 'lookout.cc', 'multipath.cc', 'recovery.cc',
  'runtime.cc', 'session.cc',
)

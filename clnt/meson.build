library_sources += files(
  'client.cc', 'driver.cc', 'connector.cc', 'idle_monitor.cc', 'path_connection.cc', 'multipath.cc', 'recovery.cc',
  'runtime.cc', 'session.cc',
)

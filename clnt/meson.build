library_sources += files(
  'client.cc', 'client_core.cc', 'connector.cc', 'driver.cc', 'multipath.cc',
  'path_connection.cc', 'recovery.cc', 'session.cc',
)

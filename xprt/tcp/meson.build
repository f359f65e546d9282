library_sources += files('connection.cc', 'input.cc', 'output.cc', 'record_stream.cc', 'transport.cc')

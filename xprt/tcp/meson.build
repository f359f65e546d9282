library_sources += files('connection.cc', 'input.cc', 'output.cc', 'transport.cc')

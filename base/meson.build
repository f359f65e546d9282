library_sources += files('address.cc', 'log.cc', 'thread.cc')

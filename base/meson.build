library_sources += files('address.cc', 'fork.cc', 'log.cc', 'thread.cc')

library_sources += files('address.cc', 'descriptors.cc', 'fork.cc', 'log.cc', 'thread.cc')

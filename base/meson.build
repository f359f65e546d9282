library_sources += files('address.cc', 'descriptors.cc', 'fork.cc', 'log.cc', 'machine.cc', 'thread.cc')

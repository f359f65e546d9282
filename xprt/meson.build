library_sources += files('helper_threads.cc', 'loop.cc', 'socket.cc')
subdir('fabric/iwarp')
subdir('fabric/verbs')

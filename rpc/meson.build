library_sources += files('auth.cc', 'message.cc', 'private_data.cc', 'rdma_header.cc', 'status.cc')

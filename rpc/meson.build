library_sources += files('auth_sys.cc', 'message.cc', 'private_data.cc', 'rdma_header.cc', 'status.cc')

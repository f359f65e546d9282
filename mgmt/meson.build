protobuf_dep = dependency('protobuf', include_type: 'system')
grpc_dep = dependency('grpc++', include_type: 'system')
protoc = find_program('protoc', native: true)
grpc_plugin = find_program('grpc_cpp_plugin', native: true)

admin_generated = custom_target('admin-proto',
  input: 'admin.proto',
  output: ['admin.pb.cc', 'admin.pb.h', 'admin.grpc.pb.cc', 'admin.grpc.pb.h'],
  command: [
    protoc, '--proto_path=@CURRENT_SOURCE_DIR@', '--cpp_out=@OUTDIR@', '--grpc_out=@OUTDIR@',
    '--plugin=protoc-gen-grpc=' + grpc_plugin.full_path(), '@INPUT@',
  ],
)
install_data('admin.proto', install_dir: get_option('datadir') / 'rdmarpc', install_tag: 'proto')

# Generated code is slow to optimise, and off the data path.
admin_proto_dep = declare_dependency(
  link_with: static_library('admin-proto', admin_generated,
    cpp_args: '-w',
    dependencies: [protobuf_dep, grpc_dep],
    gnu_symbol_visibility: 'hidden',
    override_options: ['optimization=0', 'debug=false'],
  ),
  sources: [admin_generated[1], admin_generated[3]],
  dependencies: [protobuf_dep, grpc_dep],
)

mgmt_sources = files(
  'admin.cc',
  'admin_address.cc',
  'controller.cc',
  'devices.cc',
  'endpoint.cc',
  'foreign_sockets.cc',
  'metrics.cc',
  'nfs_state.cc',
  'operations.cc',
  'reports.cc',
  'statistics.cc',
  'text.cc',
  'unix_socket.cc',
)
mgmt_deps = [
  admin_proto_dep,
  cpp.find_library('grpc++_reflection'),
  dependency('libcrypto'),
  dependency('prometheus-cpp-pull'),
]

librdmarpc_mgmt = static_library('rdmarpc-mgmt', mgmt_sources,
  cpp_args: '-DRDMARPC_VERSION="@0@"'.format(meson.project_version()),
  dependencies: [rdmarpc_dep, mgmt_deps],
  override_options: cold_options,
)
mgmt_dep = declare_dependency(link_with: librdmarpc_mgmt, dependencies: rdmarpc_dep)

# By its objects, since linking the archive would bring in a second copy of librdmarpc.
librdmarpc_mgmt_shared = shared_library('rdmarpc-mgmt',
  objects: librdmarpc_mgmt.extract_all_objects(recursive: false),
  dependencies: [public_dep, library_deps, mgmt_deps],
  link_args: '-Wl,--version-script=' + meson.project_source_root() / 'include/librdmarpc-mgmt.map',
  link_depends: '../include/librdmarpc-mgmt.map',
  version: soversion + '.0.0',
  soversion: soversion,
  install: true,
  install_rpath: '$ORIGIN',
)
install_headers('../include/rdmarpc/admin.h', subdir: 'rdmarpc')
meson.override_dependency('rdmarpc-mgmt',
  declare_dependency(link_with: librdmarpc_mgmt_shared, dependencies: public_dep),
)
pkgconfig.generate(
  name: 'rdmarpc-mgmt',
  description: 'rdmarpcctl and Prometheus metrics for any rdmarpc server',
  requires: 'rdmarpc = ' + meson.project_version(),
  libraries: ['-L${libdir}', '-lrdmarpc-mgmt'],
)

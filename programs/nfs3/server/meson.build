librdmarpc_nfs = static_library('rdmarpc-nfs',
  '../acl_lists.cc',
  '../status.cc',
  'acls.cc',
  'listing.cc',
  'mount_program.cc',
  'nfs_program.cc',
  'procedures.cc',
  'service.cc',
  'translate.cc',
  nlm_sources,
  cpp_args: pic_args,
  dependencies: fs_dep,
)
# It is apart so that the unity build never mixes the two versions' names.
librdmarpc_nfs4 = static_library('rdmarpc-nfs4', nfs4_sources,
  cpp_args: pic_args,
  dependencies: fs_dep,
)
nfs_server_dep = declare_dependency(link_with: [librdmarpc_nfs4, librdmarpc_nfs], dependencies: fs_dep)

# By their objects, since linking the archives would bring in a second copy of librdmarpc.
librdmarpc_nfs_shared = shared_library('rdmarpc-nfs',
  objects: [
    librdmarpc_fs.extract_all_objects(recursive: false),
    librdmarpc_nfs.extract_all_objects(recursive: false),
    librdmarpc_nfs4.extract_all_objects(recursive: false),
  ],
  dependencies: [public_dep, library_deps, sodium_dep],
  link_args: '-Wl,--version-script=' + meson.project_source_root() / 'include/librdmarpc-nfs.map',
  link_depends: '../../../include/librdmarpc-nfs.map',
  version: soversion + '.0.0',
  soversion: soversion,
  install: true,
  install_rpath: '$ORIGIN',
)
install_headers('../../../include/rdmarpc/lock_manager.h', '../../../include/rdmarpc/nfs.h',
  '../../../include/rdmarpc/nfs4.h',
  subdir: 'rdmarpc',
)
public_nfs_dep = declare_dependency(link_with: librdmarpc_nfs_shared, dependencies: public_dep)
meson.override_dependency('rdmarpc-nfs', public_nfs_dep)
pkgconfig.generate(
  name: 'rdmarpc-nfs',
  description: 'An NFS server over RDMA and TCP, for local directories or storage of your own',
  requires: 'rdmarpc = ' + meson.project_version(),
  libraries: ['-L${libdir}', '-lrdmarpc-nfs'],
)

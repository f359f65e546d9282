# The top folder has entered server/ already, since a subproject builds that too.
nfs3_dep = declare_dependency(
  link_with: static_library('nfs3-client',
    'client/destination.cc',
    'client/get.cc',
    'client/list.cc',
    'client/mount.cc',
    'client/put.cc',
    'client/remote.cc',
    dependencies: nfs_server_dep,
  ),
  dependencies: nfs_server_dep,
)

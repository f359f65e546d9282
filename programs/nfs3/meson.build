# The top folder has entered server/ already, since a subproject builds that too.
nfs3_dep = declare_dependency(
  link_with: static_library('nfs3-client',
    'client/destination.cc',
    'client/get.cc',
    'client/get_tree.cc',
    'client/jobs.cc',
    'client/list.cc',
    'client/mount.cc',
    'client/names.cc',
    'client/put.cc',
    'client/put_tree.cc',
    'client/remote.cc',
    'client/source.cc',
    'client/upload.cc',
    dependencies: nfs_server_dep,
  ),
  dependencies: nfs_server_dep,
)

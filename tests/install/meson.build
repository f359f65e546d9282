# `run` builds these outside the tree. Here they are targets for the linter and the sanitizers.
examples = '../../examples'
foreach side : ['client', 'server']
  executable('kv-' + side, examples / 'kv' / side + '.c',
    dependencies: [public_dep, rpcgen_deps['kv']],
    link_language: 'cpp',
    build_by_default: false,
  )
  executable('blob-' + side, examples / 'blob' / side + '.cc',
    dependencies: public_dep,
    build_by_default: false,
  )
endforeach
# The lab runs this one.
executable('tarfs', examples / 'tarfs/tarfs.cc', dependencies: public_nfs_dep)
if get_option('mgmt')
  executable('rpcgen_admin', 'rpcgen_admin.cc', dependencies: mgmt_dep, build_by_default: false)
endif

if get_option('b_sanitize') == 'none'
  # It installs what has been built, so it needs all of that.
  installed = [librdmarpc_shared, librdmarpc_nfs_shared, rdmarpc, man_pages]
  installed += get_option('mgmt') ? [rdmarpcd] : []
  installed += get_option('mgmt') ? [librdmarpc_mgmt_shared, rdmarpcctl] : []
  test('install', find_program('run'),
    args: meson.project_build_root(),
    depends: installed,
    protocol: 'tap',
    suite: 'host',
    timeout: 300,
  )
else
  test('outside-transport',
    executable('unix_transport', 'unix_transport.cc', dependencies: public_dep),
    suite: ['host', 'threads'],
  )
endif

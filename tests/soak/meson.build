soak_load = executable('soak_load', 'kill.cc', 'load.cc', 'mounted_folder.cc', 'remote_folder.cc',
  'version4_folder.cc',
  dependencies: [nfs3_dep, nfs4_client_dep, echo_dep],
)

# The lab has the rest of CI's minute.
test('soak', find_program('run'),
  args: ['--seconds', '35', '--seed', '1', meson.project_build_root()],
  depends: [rdmarpcd, rdmarpcctl, soak_load],
  suite: 'soak',
  timeout: 600,
)

test('surface', find_program('check.py'),
  args: meson.project_build_root(),
  depends: [
    librdmarpc_shared, librdmarpc_mgmt_shared, librdmarpc_nfs_shared, rdmarpc, rdmarpcctl, rdmarpcd,
  ],
  protocol: 'tap',
  suite: 'host',
  timeout: 120,
)

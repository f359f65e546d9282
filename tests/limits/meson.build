test('limits',
  executable('limits_test', 'limits_test.cc', dependencies: nfs3_test_dep),
  env: {
    'RDMARPCD': rdmarpcd.full_path(),
    'UBSAN_OPTIONS': 'halt_on_error=1:suppressions=' + meson.project_source_root() / 'tests/support/no-descriptors.supp',
  },
  depends: rdmarpcd,
  suite: 'host',
  timeout: 180,
)

if get_option('mgmt')
  test('limits-commands', find_program('commands.sh'),
    args: meson.project_build_root(),
    depends: [rdmarpcd, rdmarpc, rdmarpcctl],
    protocol: 'tap',
    suite: 'host',
    timeout: 180,
  )
endif

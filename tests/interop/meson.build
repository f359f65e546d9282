test('interop',
  executable('interop_test', 'interop_test.cc', 'recorder.cc', 'wireshark.cc',
    dependencies: test_dep,
  ),
  workdir: meson.current_source_dir(),
  suite: 'host',
  timeout: 120,
)

test('cmd',
  executable('cmd_test',
    'announcement_test.cc', 'cmd_test.cc', 'config_test.cc', 'exports_table_test.cc',
    dependencies: [test_dep, commands_dep],
  ),
  suite: ['host', 'threads'],
)

hung_disk = shared_module('hung_disk', 'hung_disk.cc', override_options: 'b_sanitize=none')

bad_reads = shared_module('bad_reads', 'doctor_reads.cc', override_options: 'b_sanitize=none')

# These drive the real commands.
foreach name : ['client', 'daemon', 'doctor', 'errors', 'manual', 'trees']
  test('cmd-' + name, find_program(name + '.sh'),
    args: meson.project_build_root(),
    depends: [rdmarpcd, rdmarpc, bad_reads, hung_disk],
    protocol: 'tap',
    suite: 'host',
    timeout: 120,
  )
endforeach

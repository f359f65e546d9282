test('mgmt',
  executable('mgmt_test', 'mgmt_test.cc', '../../cmd/rdmarpcctl/table.cc',
    dependencies: [test_dep, mgmt_dep],
  ),
  suite: 'host',
)

test('mgmt-devices',
  executable('devices_test', 'devices_test.cc', '../../mgmt/devices.cc', dependencies: test_dep),
  suite: 'host',
)

plain_server = executable('plain_server', 'plain_server.cc', dependencies: [mgmt_dep, echo_dep])
nfs4_holder = executable('nfs4_holder', 'nfs4_holder.cc', dependencies: nfs4_client_dep)

fake_resolver = shared_module('fake_resolver', 'fake_resolver.cc', override_options: 'b_sanitize=none')
swapped_path = shared_module('swapped_path', 'swapped_path.cc', override_options: 'b_sanitize=none')

# These drive the real commands.
foreach name : ['access', 'changes', 'config', 'exports', 'reload', 'reports', 'routes', 'traffic',
    'version4']
  test('mgmt-' + name, find_program(name + '.sh'),
    args: meson.project_build_root(),
    depends: [rdmarpcd, rdmarpc, rdmarpcctl, plain_server, nfs4_holder, fake_resolver,
      swapped_path, hung_disk],
    protocol: 'tap',
    suite: 'host',
    timeout: 180,
  )
endforeach

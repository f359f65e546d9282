test('mgmt',
  executable('mgmt_test', 'mgmt_test.cc', '../../cmd/rdmarpcctl/table.cc',
    dependencies: [test_dep, mgmt_dep],
  ),
  suite: 'host',
)

plain_server = executable('plain_server', 'plain_server.cc', dependencies: [mgmt_dep, echo_dep])

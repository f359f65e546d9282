# A target carries its own seeds. For a long run: build/tests/fuzz/NAME_fuzzer -max_total_time=600
fuzz_entry = static_library('fuzz_entry', 'entry.cc', dependencies: rdmarpc_dep)

# A server's threads allocate between inputs, which would start a search for leaks after each.
leak_check_at_exit = ['-detect_leaks=0']

foreach name, runs : {
  'acl': 20000,
  'compound': 100000,
  'connection': 3000,
  'exports': 30000,
  'iwarp': 5000,
  'nfs4': 2000,
  'nlm': 100000,
  'rdma_header': 100000,
  'rpc': 100000,
  'xdr': 50000,
}
  test('fuzz_' + name,
    executable(name + '_fuzzer', name + '_fuzzer.cc',
      dependencies: [rdmarpc_dep, echo_dep, gateway_dep, nfs3_dep,
        {'exports': commands_dep, 'nfs4': nfs4_client_dep}.get(name, []),
      ],
      link_whole: fuzz_entry,
      link_args: '-fsanitize=fuzzer',
    ),
    # libFuzzer's own status for a finding is 77, which meson takes for a skip.
    args: [
      '-seed=1', '-runs=@0@'.format(runs), '-timeout=20', '-verbosity=0', '-error_exitcode=1',
    ] + (name == 'nfs4' ? leak_check_at_exit : []),
    suite: 'fuzz',
    timeout: 60,
  )
endforeach

# The load generators that bench/run starts, and failover, which is run by hand.
bench_loads = []
foreach name, deps : {
  'blocks_load': [rdmarpc_dep, rpcgen_deps['blocks']],
  'failover': [rdmarpc_dep],
  'idle_clients': [echo_dep],
  'libnfs_load': [dependency('libnfs')],
  'make_data_set': [],
  'nfs_files': [nfs3_dep],
  'nfs_reads': [nfs3_dep],
  'null_cost': [echo_dep],
  'polite_client': [nfs3_dep],
  'spread_nulls': [echo_dep],
}
  bench_loads += executable(name, 'loads' / name + '.cc',
    include_directories: includes,
    dependencies: deps,
  )
endforeach
alias_target('bench-loads', bench_loads)

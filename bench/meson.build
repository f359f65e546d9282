executable('failover', 'failover.cc', dependencies: rdmarpc_dep)

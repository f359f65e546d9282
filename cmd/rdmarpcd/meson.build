rdmarpcd = executable('rdmarpcd', 'administration.cc', 'main.cc',
  dependencies: [commands_dep, mgmt_dep],
  install: true,
)

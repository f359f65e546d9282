rdmarpcd = executable('rdmarpcd',
  'administration.cc',
  'config_file.cc',
  'listeners.cc',
  'main.cc',
  'values.cc',
  dependencies: [
    commands_dep,
    mgmt_dep,
    dependency('libsystemd'),
    dependency('tomlplusplus', include_type: 'system'),
  ],
  install: true,
)

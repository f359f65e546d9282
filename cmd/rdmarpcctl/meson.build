rdmarpcctl = executable('rdmarpcctl',
  'client_views.cc',
  'json.cc',
  'lock_views.cc',
  'main.cc',
  'session.cc',
  'table.cc',
  'views.cc',
  dependencies: [commands_dep, mgmt_dep, admin_proto_dep],
  install: true,
  override_options: cold_options,
)

install_data('completion.bash',
  rename: 'rdmarpcctl',
  install_dir: get_option('datadir') / 'bash-completion/completions',
)

# Not into /etc, where a later install would overwrite the operator's file.
install_data('rdmarpcd.toml', install_dir: get_option('datadir') / 'rdmarpc')
install_data('monitoring/alerts.yml', 'monitoring/dashboard.json',
  install_dir: get_option('datadir') / 'rdmarpc',
)

configure_file(
  input: 'rdmarpcd.service.in',
  output: 'rdmarpcd.service',
  configuration: {'bindir': get_option('prefix') / get_option('bindir')},
  install_dir: 'lib/systemd/system',
)

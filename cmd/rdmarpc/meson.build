rdmarpc = executable('rdmarpc',
  'main.cc',
  'doctor/checkup.cc',
  'doctor/doctor.cc',
  'doctor/locks.cc',
  'doctor/machine.cc',
  'doctor/server.cc',
  'doctor/version4.cc',
  # By its source, since it needs no gRPC and its library does.
  '../../mgmt/devices.cc',
  dependencies: commands_dep,
  install: true,
  override_options: cold_options,
)

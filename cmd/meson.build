cli11_dep = dependency('CLI11', include_type: 'system')
spdlog_dep = dependency('spdlog')

# This has what needs neither gRPC nor toml++, so that tests can link it too.
commands_dep = declare_dependency(
  link_with: static_library('commands',
    'common/command_line.cc',
    'common/interfaces.cc',
    'common/process.cc',
    'common/setting.cc',
    'common/shared_settings.cc',
    'common/units.cc',
    'rdmarpc/bench.cc',
    'rdmarpc/commands.cc',
    'rdmarpc/copy.cc',
    'rdmarpc/files.cc',
    'rdmarpc/load.cc',
    'rdmarpc/ls.cc',
    'rdmarpc/names.cc',
    'rdmarpc/ping.cc',
    'rdmarpc/progress_bar.cc',
    'rdmarpc/target.cc',
    'rdmarpcd/announcement.cc',
    'rdmarpcd/config/blame.cc',
    'rdmarpcd/config/config.cc',
    'rdmarpcd/config/difference.cc',
    'rdmarpcd/config/keys.cc',
    'rdmarpcd/config/origin.cc',
    'rdmarpcd/config/reach.cc',
    'rdmarpcd/export_options.cc',
    'rdmarpcd/exports/table.cc',
    'rdmarpcd/exports/table_files.cc',
    'rdmarpcd/exports/table_options.cc',
    'rdmarpcd/exports/table_words.cc',
    'rdmarpcd/process/log_output.cc',
    'rdmarpcd/process/signals.cc',
    'rdmarpcd/sections/admin.cc',
    'rdmarpcd/sections/gateway.cc',
    'rdmarpcd/sections/locks.cc',
    'rdmarpcd/sections/nfs.cc',
    'rdmarpcd/sections/server.cc',
    'rdmarpcd/sections/version4.cc',
    'rdmarpcd/version4_path.cc',
    cpp_args: '-DRDMARPC_VERSION="@0@"'.format(meson.project_version()),
    dependencies: [cli11_dep, spdlog_dep, echo_dep, gateway_dep, nfs3_dep],
    override_options: cold_options,
  ),
  dependencies: [echo_dep, gateway_dep, nfs3_dep],
)

subdir('rdmarpc')
if get_option('mgmt')
  subdir('rdmarpcd')
  subdir('rdmarpcctl')
else
  # The daemon is not built, and this disables the tests that need it.
  rdmarpcd = disabler()
endif

rdmarpc = executable('rdmarpc', 'main.cc', dependencies: commands_dep, install: true)

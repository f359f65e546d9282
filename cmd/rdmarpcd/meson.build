rdmarpcd = executable('rdmarpcd', 'main.cc', dependencies: commands_dep, install: true)

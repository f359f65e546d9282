echo_dep = declare_dependency(
  link_with: static_library('rdmarpc-echo', 'echo.cc', dependencies: rdmarpc_dep),
  dependencies: rdmarpc_dep,
)

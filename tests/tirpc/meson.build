add_languages('c', native: false)
cc = meson.get_compiler('c')
rpcgen = find_program('rpcgen', native: true)

# rpcgen's output is compiled as it comes.
rpcgen_deps = {}
rpcgen_headers = []
foreach name, how : {
  'blocks': {'input': meson.project_source_root() / 'bench/loads/blocks.x', 'flags': ['-M']},
  'bridge': {'input': 'bridge.x', 'flags': ['-M']},
  'kv': {'input': meson.project_source_root() / 'examples/kv/kv.x', 'flags': []},
  'mount': {'input': '/usr/include/rpcsvc/mount.x', 'flags': []},
  'spray': {'input': '/usr/include/rpcsvc/spray.x', 'flags': []},
}
  # The output names its header by the path of the input.
  input = configure_file(input: how['input'], output: name + '.x', copy: true)
  parts = []
  foreach flag, suffix : {'-h': '.h', '-c': '_xdr.c', '-l': '_clnt.c', '-m': '_svc.c'}
    parts += custom_target(name + suffix,
      input: input,
      output: name + suffix,
      command: [rpcgen, how['flags'], flag, '@INPUT@'],
      capture: true,
    )
  endforeach
  rpcgen_headers += parts[0]
  rpcgen_deps += {name: declare_dependency(
    sources: parts[0],
    include_directories: include_directories('.', is_system: true),
    link_with: static_library(name + '-rpcgen', parts,
      c_args: ['-w', cc.get_supported_arguments('-fno-sanitize=function')],
      include_directories: includes,
      dependencies: tirpc_dep,
      build_by_default: false,
    ),
  )}
endforeach
alias_target('rpcgen-headers', rpcgen_headers)

c_programs = []
foreach name : ['exiting_client', 'exiting_server', 'forking_server']
  c_programs += executable(name, name + '.c', dependencies: public_dep, link_language: 'cpp')
endforeach

# The lab runs the same executable on rdma://.
tirpc_test = executable('tirpc_test',
  'batching_test.cc', 'bridge_test.cc', 'compatibility_test.cc', 'encoding_test.cc', 'inbox_test.cc',
  'life_cycle_test.cc',
  implicit_include_directories: false,
  dependencies: [test_dep, rpcgen_deps['bridge'], rpcgen_deps['mount'], rpcgen_deps['spray']],
)
test('tirpc-lending', tirpc_test, args: '--run_test=lending', suite: 'threads', timeout: 300)
test('tirpc', tirpc_test,
  depends: c_programs,
  suite: 'host',
  timeout: 300,
)

foreach language, compiler : {'c': cc, 'c++': cpp}
  test('tirpc-marks-' + language, find_program('bulk_marks.sh'),
    args: [
      compiler.cmd_array(), '-x', language, '-I', meson.project_source_root() / 'include',
      '-isystem', tirpc_dep.get_variable('includedir') / 'tirpc',
    ],
    protocol: 'tap',
    suite: 'host',
    timeout: 120,
  )
endforeach

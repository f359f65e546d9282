project('rdmarpc', 'cpp',
  version: '0.1.0',
  meson_version: '>=1.0',
  # Headers are most of the time that a file takes to compile, hence the unity build.
  default_options: [
    'cpp_std=c++20', 'buildtype=debugoptimized', 'warning_level=2', 'unity=on', 'unity_size=16',
  ],
)

cpp = meson.get_compiler('cpp')
add_project_arguments(
  '-Wshadow', '-Wconversion', '-Wno-sign-conversion', '-Wno-missing-field-initializers',
  # g++ takes the files of a unity build for headers.
  cpp.get_supported_arguments('-Wno-subobject-linkage'),
  language: 'cpp',
)

if get_option('fuzzers')
  if cpp.get_id() != 'clang'
    error('the fuzzers need clang; set CXX=clang++-19')
  endif
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'cpp')
  add_project_link_arguments('-fsanitize=fuzzer-no-link', language: 'cpp')
endif

# For the commands and administration, which are off the data path. With a sanitizer, optimising
# them doubles the time that they take to compile.
cold_options = get_option('b_sanitize') == 'none' ? [] : ['optimization=0']

includes = include_directories('include', '.')
boost_dep = dependency('boost')
fmt_dep = dependency('fmt')
isal_dep = dependency('libisal')

# Each folder adds its own, and uses only the folders before it.
library_sources = []
library_deps = [boost_dep, fmt_dep, isal_dep, dependency('libxxhash'), dependency('threads')]
subdir('base')
subdir('runtime')
subdir('rpc')
subdir('xprt')
subdir('svc')
subdir('clnt')
subdir('tirpc')

# Position-independent code that costs the data path nothing.
pic_args = ['-fno-semantic-interposition', '-fvisibility-inlines-hidden', '-ftls-model=initial-exec']

# For our own commands and tests, which also use what is not public.
librdmarpc = static_library('rdmarpc', library_sources,
  cpp_args: pic_args,
  pic: true,
  include_directories: includes,
  dependencies: library_deps,
)
rdmarpc_dep = declare_dependency(
  link_with: librdmarpc,
  include_directories: includes,
  dependencies: library_deps,
)

# For everyone else: the same objects, exporting what include/ declares.
# Raise `soversion` once in each release that changes the layout of a public type.
soversion = '1'
librdmarpc_shared = shared_library('rdmarpc',
  link_whole: librdmarpc,
  dependencies: library_deps,
  link_args: [
    '-Wl,--version-script=' + meson.current_source_dir() / 'include/librdmarpc.map',
    '-Wl,-Bsymbolic-functions',
  ],
  link_depends: 'include/librdmarpc.map',
  version: soversion + '.0.0',
  soversion: soversion,
  install: true,
)
subdir('include')
public_dep = declare_dependency(
  link_with: librdmarpc_shared,
  include_directories: 'include',
  dependencies: [tirpc_dep, dependency('threads')],
)
meson.override_dependency('rdmarpc', public_dep)

pkgconfig = import('pkgconfig')
pkgconfig.generate(
  name: 'rdmarpc',
  description: 'ONC RPC over RDMA and TCP, for C++20 and rpcgen programs',
  requires: 'libtirpc',
  libraries: ['-L${libdir}', '-lrdmarpc', '-pthread'],
)

# A project that takes only the RPC library from this one need not have libsodium.
sodium_dep = dependency('libsodium', required: not meson.is_subproject())
if sodium_dep.found()
  subdir('fs')
  subdir('programs/nlm')
  subdir('programs/nfs4')
  subdir('programs/nfs3/server')
endif
if get_option('mgmt')
  subdir('mgmt')
endif
if meson.is_subproject()
  subdir_done()
endif

subdir('programs')
subdir('cmd')
subdir('man')
if get_option('mgmt')
  subdir('packaging')
endif
if get_option('tests')
  subdir('tests')
  subdir('bench')
endif

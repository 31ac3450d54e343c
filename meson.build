project('sacache', 'c', 'cpp',
  version: '0.2.0',
  meson_version: '>=0.61',
  default_options: [
    'buildtype=debugoptimized',
    'c_std=c99',
    'cpp_std=c++20',
    'warning_level=2',
    # One translation unit a target parses the heavy headers once, and lets the compiler inline the whole hit path.
    'unity=on',
    'unity_size=100',
  ])

cpp = meson.get_compiler('cpp')
add_project_arguments('-D_GNU_SOURCE', language: ['c', 'cpp'])
add_project_arguments('-Wshadow', '-Wno-missing-field-initializers', language: 'cpp')
sanitized = get_option('b_sanitize') != 'none'
version_arg = '-DSACACHE_VERSION="@0@"'.format(meson.project_version())

bindir = get_option('prefix') / get_option('bindir')
libdir = get_option('prefix') / get_option('libdir')
# A plug-in that is named without a path is NAME.so in here.
plugin_dir = get_option('libdir') / 'sacache'

project_includes = include_directories('include', 'lib')
project_headers = declare_dependency(include_directories: project_includes)
boost = dependency('boost', version: '>=1.66')
curl = dependency('libcurl', required: get_option('published'))
dl = cpp.find_library('dl')
fmt = dependency('fmt')
ibumad = dependency('libibumad')
ibverbs = dependency('libibverbs')
rdmacm = dependency('librdmacm')
json = dependency('nlohmann_json')
mnl = dependency('libmnl')
sodium = dependency('libsodium')
threads = dependency('threads')
toml = dependency('tomlplusplus')

install_subdir('include/sacache', install_dir: get_option('includedir'))
subdir('lib')
subdir('preload')
subdir('tools/sacache')
subdir('stage')
subdir('examples')
subdir('packaging')

if get_option('tests').allowed() and cpp.has_header('doctest/doctest.h', required: get_option('tests'))
  subdir('tests')
endif

project('sacache', 'c', 'cpp',
  version: '0.2.0',
  meson_version: '>=0.58',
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
assert(cpp.get_id() != 'gcc' or cpp.version().version_compare('>=11'),
  'sacache needs GCC 11 or later: on EL8 enable a gcc-toolset, and on SLES 15 set CC=gcc-11 CXX=g++-11')
add_project_arguments('-D_GNU_SOURCE', language: ['c', 'cpp'])
add_project_arguments('-Wshadow', '-Wno-missing-field-initializers', language: 'cpp')
sanitized = get_option('b_sanitize') != 'none'
version_arg = '-DSACACHE_VERSION="@0@"'.format(meson.project_version())

bindir = get_option('prefix') / get_option('bindir')
libdir = get_option('prefix') / get_option('libdir')
# A plug-in that is named without a path is NAME.so in here.
plugin_dir = get_option('libdir') / 'sacache'
# Symbolic links, and what they point to.
installed_links = {}

project_includes = include_directories('include', 'lib')
# The least versions are the oldest that scripts/build-oldest can try, or else those of EL8 with EPEL.
boost = dependency('boost', version: '>=1.66')
cli11 = dependency('CLI11', version: '>=2.1')
dl = cpp.find_library('dl')
fmt = dependency('fmt', version: '>=6.2')
if fmt.version().version_compare('>=11')
  # fmt::join has moved there.
  fmt = declare_dependency(dependencies: fmt, compile_args: ['-include', 'fmt/ranges.h'])
endif
json = dependency('nlohmann_json', version: '>=3.6.1')
pcap = dependency('libpcap', version: '>=1.9')
# Before glibc 2.34, the timers are in a library of their own.
rt = cpp.find_library('rt')
sodium = dependency('libsodium', version: '>=1.0.18')
threads = dependency('threads')
toml = dependency('tomlplusplus', version: '>=3.3')
# Those of rdma-core 28.
ibumad = dependency('libibumad', version: '>=3.1.28')
ibverbs = dependency('libibverbs', version: '>=1.8.28')
rdmacm = dependency('librdmacm', version: '>=1.2.28')
project_headers = declare_dependency(include_directories: project_includes,
  dependencies: ibumad.partial_dependency(compile_args: true, includes: true))

# What can be left out. lib/agent/features.hpp.in tells the code.
curl = dependency('libcurl', version: '>=7.61', required: get_option('published'))
mnl = dependency('libmnl', version: '>=1.0.4', required: get_option('netlink'))
has_netlink = mnl.found()
has_published = curl.found()
has_relay = not get_option('relay').disabled()
has_ibacm_provider = has_netlink and cpp.has_header('infiniband/acm_prov.h', dependencies: ibumad,
  required: get_option('ibacm'))
assert(has_ibacm_provider or not get_option('ibacm').enabled(),
  'the ibacm provider reads the neighbour table, so -Dibacm=enabled needs the feature netlink')
summary({'ibacm': has_ibacm_provider, 'netlink': has_netlink, 'published': has_published, 'relay': has_relay},
  section: 'Features', bool_yn: true)

install_subdir('include/sacache', install_dir: get_option('includedir'))
if not cpp.has_header('nlohmann/json_fwd.hpp', dependencies: json)
  subdir('lib/nlohmann')
endif
subdir('lib')
subdir('preload')
subdir('tools/sacache')
subdir('stage')
subdir('examples')
subdir('packaging')
subdir('packaging/cmake')
subdir('packaging/module')

fs = import('fs')
foreach link, target : installed_links
  if meson.version().version_compare('>=0.61')
    install_symlink(fs.name(link), pointing_to: target, install_dir: fs.parent(link))
  else
    meson.add_install_script('sh', '-c', 'ln -sfn "$1" "$DESTDIR$2"', 'sh', target, get_option('prefix') / link)
  endif
endforeach

can_test = has_netlink and has_published and has_relay
assert(can_test or not get_option('tests').enabled(), 'the tests need the features netlink, published and relay')
if can_test and cpp.has_header('doctest/doctest.h', required: get_option('tests'))
  subdir('tests')
endif

project('sacache', 'c', 'cpp',
  version: '0.1.0',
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
# For code off the hit path, which waits for the SA or for people, and is built for a short compile time.
cold_code = ['optimization=' + (get_option('optimization') == '0' ? '0' : '1'), 'debug=false']

project_includes = include_directories('include', 'lib')
ibumad = dependency('libibumad')
ibverbs = dependency('libibverbs')
threads = dependency('threads')
dl = cpp.find_library('dl')

subdir('lib')
subdir('preload')
subdir('tools/sacache')
subdir('tools/cm')
subdir('examples')
subdir('tools/ibacm')
subdir('packaging')

if get_option('tests').allowed() and cpp.has_header('doctest/doctest.h', required: get_option('tests'))
  subdir('tests')
endif

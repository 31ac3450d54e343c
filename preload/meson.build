# One file under two names, so that a process that loads both has one switch.
version_script = meson.current_source_dir() / 'libsacache.map'
sacache_library = shared_library('sacache', 'rdmacm_exports.cpp', 'umad_exports.cpp', client_runtime_sources,
  cpp_args: client_args,
  gnu_symbol_visibility: 'inlineshidden',
  dependencies: [rdmacm_front_end, switch],
  link_whole: api_library,
  link_args: client_link_args + ['-Wl,--version-script=' + version_script],
  link_depends: version_script,
  version: meson.project_version(),
  install: true)
installed_links += {get_option('libdir') / 'libsacache-preload.so': 'libsacache.so.0'}

import('pkgconfig').generate(
  name: 'sacache',
  description: 'InfiniBand paths and multicast groups from the cache of this host',
  libraries: ['-L${libdir}', '-lsacache'])

subdir('rank')
subdir('shim')

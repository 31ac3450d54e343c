cm_includes = include_directories('include')
cm_exports = meson.current_source_dir() / 'exports.map'

cm_library = shared_library('sacache-cm', 'plugin.cpp', 'session.cpp', '../../lib/switch/helper_thread.cpp',
  guest_runtime_sources,
  include_directories: cm_includes,
  cpp_args: client_args,
  gnu_symbol_visibility: 'inlineshidden',
  dependencies: common,
  link_args: guest_link_args + ['-Wl,--version-script=' + cm_exports],
  link_depends: cm_exports,
  version: meson.project_version(),
  install: true)
install_headers('include/sacache/cm.h', subdir: 'sacache')
install_symlink('cm.so', pointing_to: '../libsacache-cm.so.0', install_dir: plugin_dir)

# For programs of this build.
sacache_cm = declare_dependency(link_with: cm_library, include_directories: cm_includes, dependencies: sacache_api)

import('pkgconfig').generate(
  name: 'sacache-cm',
  description: 'Many processes behind one InfiniBand Service ID',
  libraries: ['-L${libdir}', '-lsacache-cm', '-lsacache', '-libumad'])

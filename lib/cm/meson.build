cm_exports = meson.current_source_dir() / 'exports.map'
cm_library = shared_library('sacache-cm', 'plugin.cpp', 'session.cpp', client_runtime_sources,
  cpp_args: client_args,
  gnu_symbol_visibility: 'inlineshidden',
  dependencies: client,
  link_args: client_link_args + ['-Wl,--version-script=' + cm_exports],
  link_depends: cm_exports,
  version: meson.project_version(),
  install: true)
installed_links += {plugin_dir / 'cm.so': '../libsacache-cm.so.0'}

import('pkgconfig').generate(
  name: 'sacache-cm',
  description: 'Many processes behind one InfiniBand Service ID',
  libraries: ['-L${libdir}', '-lsacache-cm', '-lsacache', '-libumad'])

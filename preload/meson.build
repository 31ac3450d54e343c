# One file under two names, so that a process that loads both has one switch.
version_script = meson.current_source_dir() / 'libsacache.map'
# How a library that enters other people's programs is linked.
guest_link_args = ['-Wl,--gc-sections', '-Wl,-z,nodelete']
guest_runtime_sources = []
if not sanitized
  guest_link_args += ['-static-libstdc++', '-static-libgcc']
  guest_runtime_sources += files('allocation.cpp')
endif

sacache_library = shared_library('sacache', 'umad_exports.cpp', guest_runtime_sources,
  cpp_args: client_args,
  gnu_symbol_visibility: 'inlineshidden',
  dependencies: switch,
  link_whole: api_library,
  link_args: guest_link_args + ['-Wl,--version-script=' + version_script],
  link_depends: version_script,
  version: meson.project_version(),
  install: true)

# For programs of this build that use the C API.
sacache_api = declare_dependency(link_with: sacache_library, include_directories: project_includes)

import('pkgconfig').generate(
  name: 'sacache',
  description: 'InfiniBand paths and multicast groups from the cache of this host',
  libraries: ['-L${libdir}', '-lsacache'])

# A plug-in that is named without a path is NAME.so in here.
plugin_dir = get_option('libdir') / 'sacache'
subdir('stand-in')

sacache_preload = custom_target('libsacache-preload.so',
  depends: stand_in,
  input: sacache_library,
  output: 'libsacache-preload.so',
  command: ['ln', '-sf', '@PLAINNAME@', '@OUTPUT@'],
  build_by_default: true)
install_symlink('libsacache-preload.so', pointing_to: 'libsacache.so.0', install_dir: get_option('libdir'))

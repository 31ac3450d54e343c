# The loader runs it before any other library, so it can have no sanitizer, and compiles what it needs by itself.
rank_setup = shared_module('rank-setup', 'rank_setup.cpp',
  '../../lib/client/installation.cpp', '../../lib/client/preloading.cpp',
  name_prefix: '',
  cpp_args: client_args + location_args + ['-fno-sanitize=all'],
  gnu_symbol_visibility: 'inlineshidden',
  dependencies: project_headers,
  link_args: ['-fno-sanitize=all', '-Wl,--gc-sections', '-static-libstdc++', '-static-libgcc'],
  install: true, install_dir: plugin_dir / 'audit')

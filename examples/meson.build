table_guard = shared_module('table_guard', 'table_guard.c', name_prefix: '', dependencies: project_headers,
  install: true, install_dir: plugin_dir)

example_programs = [
  executable('launcher', 'launcher.c', dependencies: sacache_api),
  executable('resolve', 'resolve.c', dependencies: sacache_api),
]

install_data('launcher.c', 'resolve.c', 'table_guard.c', install_dir: get_option('datadir') / 'doc/sacache/examples')

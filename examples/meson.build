table_guard = shared_module('table_guard', 'table_guard.c', name_prefix: '', include_directories: project_includes,
  install: true, install_dir: plugin_dir)

install_data('table_guard.c', install_dir: get_option('datadir') / 'doc/sacache/examples')

configure_file(input: 'modulefile.in', output: meson.project_version(),
  configuration: {
    'version': meson.project_version(),
    'prefix': get_option('prefix'),
    'bindir': bindir,
    'libdir': libdir,
    'mandir': get_option('prefix') / get_option('mandir'),
  },
  install_dir: get_option('datadir') / 'modulefiles/sacache')

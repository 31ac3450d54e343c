ibumad_shim = shared_module('ibumad', 'libibumad.c',
  link_args: ['-Wl,--no-as-needed', sacache_library.full_path(), '-libumad', '-lc', '-Wl,--as-needed'],
  link_depends: sacache_library,
  build_rpath: '$ORIGIN/../..',
  install_rpath: '$ORIGIN/../..',
  install: true, install_dir: plugin_dir / 'stand-in')

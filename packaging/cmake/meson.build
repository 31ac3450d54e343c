# Not meson's cmake module, which would make every build need CMake.
cmake_dir = libdir / 'cmake/sacache'
cmake_values = {
  'version': meson.project_version(),
  'includedir': run_command('realpath', '-ms', '--relative-to', cmake_dir,
    get_option('prefix') / get_option('includedir'), check: true).stdout().strip(),
}
foreach name : ['sacache-config.cmake', 'sacache-config-version.cmake']
  configure_file(input: name + '.in', output: name, configuration: cmake_values,
    install_dir: get_option('libdir') / 'cmake/sacache')
endforeach

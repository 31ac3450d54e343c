# Always lib/, whatever libdir is: systemd looks nowhere else.
unit_dir = 'lib/systemd/system'
service_unit = configure_file(input: 'systemd/sacache.service.in', output: 'sacache.service',
  configuration: {'bindir': bindir}, install_dir: unit_dir)
install_data('systemd/sacache.socket', install_dir: unit_dir)
install_data('systemd/netlink.conf', install_dir: get_option('datadir') / 'sacache')

install_data('sacache.bash', rename: 'sacache', install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('../docs/examples/sacache.toml', install_dir: get_option('datadir') / 'doc/sacache/examples')
install_data('../docs/examples/slurm-prolog', install_dir: get_option('datadir') / 'doc/sacache/examples',
  install_mode: 'rwxr-xr-x')

install_man('../docs/man/sacache.toml.5', '../docs/man/sacache.3', '../docs/man/sacache-plugin.3')
if meson.can_run_host_binaries()
  command_page = custom_target('sacache.1',
    input: '../docs/man/sacache.1.in', output: 'sacache.1',
    command: [find_program('../docs/man/from-help'), sacache_program, '@INPUT@'], capture: true,
    install: true, install_dir: get_option('mandir') / 'man1')
endif

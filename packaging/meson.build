# Always lib/, whatever libdir is: systemd looks nowhere else.
unit_dir = 'lib/systemd/system'
service_unit = configure_file(input: 'systemd/sacache.service.in', output: 'sacache.service',
  configuration: {'bindir': bindir}, install_dir: unit_dir)
configure_file(input: 'systemd/sacache-metrics.service.in', output: 'sacache-metrics.service',
  configuration: {'bindir': bindir}, install_dir: unit_dir)
configure_file(input: 'systemd/sacache-publish.service.in', output: 'sacache-publish.service',
  configuration: {'bindir': bindir}, install_dir: unit_dir)
install_data('systemd/sacache.socket', 'systemd/sacache-metrics.timer', install_dir: unit_dir)
install_data('monitoring/alerts.yml', 'monitoring/dashboard.json', install_dir: get_option('datadir') / 'sacache')
install_data('systemd/netlink.conf', install_dir: get_option('datadir') / 'sacache')

install_data('sacache.bash', rename: 'sacache', install_dir: get_option('datadir') / 'bash-completion/completions')
install_data('../docs/examples/sacache.toml', '../docs/examples/nginx.conf',
  install_dir: get_option('datadir') / 'doc/sacache/examples')
configure_file(input: '../docs/examples/slurm-prolog', output: 'slurm-prolog', configuration: {'bindir': bindir},
  install_dir: get_option('datadir') / 'doc/sacache/examples', install_mode: 'rwxr-xr-x')

# Each man page is made from the one description of its subject: a header, the manual, or --help.
man_pages = []
foreach page : [
  ['sacache', 'sacache.h', 'InfiniBand paths and multicast groups from a host-wide cache'],
  ['sacache-plugin', 'plugin.h', 'take part in the libibumad traffic of a program'],
]
  man_pages += custom_target(page[0] + '.3',
    input: '../include/sacache' / page[1], output: page[0] + '.3',
    command: [find_program('../docs/man/from-header'), page[0], page[2], '@INPUT@'], capture: true,
    install: true, install_dir: get_option('mandir') / 'man3')
endforeach
md2man = find_program('go-md2man', required: false)
if md2man.found()
  man_pages += custom_target('sacache.toml.5',
    input: '../docs/configuration.md', output: 'sacache.toml.5',
    command: [find_program('../docs/man/from-manual'), md2man, '@INPUT@'], capture: true,
    install: true, install_dir: get_option('mandir') / 'man5')
else
  warning('go-md2man was not found, so sacache.toml(5) is left out; docs/configuration.md has the same text')
endif
if meson.can_run_host_binaries()
  man_pages += custom_target('sacache.1',
    input: '../docs/man/sacache.1.in', output: 'sacache.1',
    command: [find_program('../docs/man/from-help'), sacache_program, '@INPUT@'], capture: true,
    install: true, install_dir: get_option('mandir') / 'man1')
endif

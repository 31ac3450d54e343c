# The library and the program find each other by relative paths, so that an installation can be moved.
libdir_to_bindir = run_command('realpath', '-ms', '--relative-to', libdir, bindir, check: true).stdout().strip()
bindir_to_libdir = run_command('realpath', '-ms', '--relative-to', bindir, libdir, check: true).stdout().strip()
location_args = [
  '-DSACACHE_BINDIR="@0@"'.format(bindir),
  '-DSACACHE_LIBDIR_TO_BINDIR="@0@"'.format(libdir_to_bindir),
  '-DSACACHE_BINDIR_TO_LIBDIR="@0@"'.format(bindir_to_libdir),
]

client_library = static_library('client',
  'agent_launcher.cpp',
  'agent_link.cpp',
  'client.cpp',
  'client_log.cpp',
  'forwarder.cpp',
  'holder.cpp',
  'installation.cpp',
  'membership_change.cpp',
  'own_request.cpp',
  'port_lookup.cpp',
  'preloading.cpp',
  'repeated_path.cpp',
  'resolver.cpp',
  dependencies: [proto, umad],
  kwargs: client_options + {'cpp_args': client_args + location_args})
client = declare_dependency(link_with: client_library, dependencies: [proto, umad])

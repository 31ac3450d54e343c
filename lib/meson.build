# Code that runs inside other people's programs: errors are values there, and nothing is visible from outside.
client_args = ['-fno-exceptions', '-fno-plt', '-ffunction-sections', '-fdata-sections']
# UBSan's check of virtual calls needs descriptors of its own, which a program may not have to spare.
client_args += sanitized ? '-fno-sanitize=vptr' : '-fno-rtti'

# The library finds the program by a relative path, so that an installation can be moved.
bindir = get_option('prefix') / get_option('bindir')
libdir = get_option('prefix') / get_option('libdir')
libdir_to_bindir = run_command('realpath', '-ms', '--relative-to', libdir, bindir, check: true).stdout().strip()
bindir_to_libdir = run_command('realpath', '-ms', '--relative-to', bindir, libdir, check: true).stdout().strip()
location_args = [
  '-DSACACHE_BINDIR="@0@"'.format(bindir),
  '-DSACACHE_LIBDIR_TO_BINDIR="@0@"'.format(libdir_to_bindir),
  '-DSACACHE_BINDIR_TO_LIBDIR="@0@"'.format(bindir_to_libdir),
]

client_options = {
  'cpp_args': client_args + location_args,
  'include_directories': project_includes,
  'gnu_symbol_visibility': 'inlineshidden',
  'pic': true,
}

common_sources = files(
  'base/bell.cpp',
  'base/lock.cpp',
  'base/log.cpp',
  'ipc/agent_launcher.cpp',
  'ipc/agent_link.cpp',
  'ipc/channel.cpp',
  'ipc/client.cpp',
  'ipc/forwarder.cpp',
  'ipc/hold_file.cpp',
  'ipc/holder.cpp',
  'ipc/installation.cpp',
  'ipc/membership_change.cpp',
  'ipc/preloading.cpp',
  'ipc/run_directory.cpp',
  'mad/framing.cpp',
  'mad/local_smp.cpp',
  'mad/member_rules.cpp',
  'mad/notice.cpp',
  'mad/port_state.cpp',
  'mad/query_key.cpp',
  'mad/sa_mad.cpp',
  'table/cache.cpp',
  'table/files.cpp',
  'table/policy.cpp',
  'table/replica.cpp',
  'table/table_reader.cpp',
)
common = declare_dependency(
  link_with: static_library('common', common_sources, kwargs: client_options),
  include_directories: project_includes,
  dependencies: [threads, dl])

switch_sources = files(
  'plugins/built_in.cpp',
  'plugins/external_plugin.cpp',
  'plugins/loader.cpp',
  'plugins/multicast_plugin.cpp',
  'plugins/query_plugin.cpp',
  'switch/helper_thread.cpp',
  'switch/inbox.cpp',
  'switch/plugin.cpp',
  'switch/port.cpp',
  'switch/port_answers.cpp',
  'switch/port_stand_ins.cpp',
  'switch/port_waiting.cpp',
  'switch/ports.cpp',
  'switch/ready_signal.cpp',
  'switch/real_umad.cpp',
  'switch/report_claim.cpp',
)
switch = declare_dependency(
  link_with: static_library('switch', switch_sources, kwargs: client_options),
  dependencies: common)

# For the agent and the ibacm provider.
mnl = dependency('libmnl')
neighbour_table = declare_dependency(
  link_with: static_library('neighbour-table', 'neighbours/neighbour_table.cpp',
    include_directories: project_includes, gnu_symbol_visibility: 'inlineshidden', pic: true, dependencies: mnl),
  dependencies: mnl)

fmt = dependency('fmt')
json = dependency('nlohmann_json')

subdir('api')
subdir('agent')

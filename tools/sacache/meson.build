command_includes = include_directories('.')

command_line = static_library('command-line', 'parser/command_line.cpp',
  include_directories: command_includes,
  dependencies: [agent_config, dependency('CLI11')],
  override_options: ['optimization=0', 'debug=false'])

bin_to_lib = run_command('realpath', '-ms', '--relative-to', bindir, libdir, check: true).stdout().strip()

sacache_program = executable('sacache',
  'control.cpp',
  'main.cpp',
  'node_names.cpp',
  'output.cpp',
  'path_text.cpp',
  'status_report.cpp',
  'tables.cpp',
  'commands/agent.cpp',
  'commands/explain.cpp',
  'commands/flush.cpp',
  'commands/groups.cpp',
  'commands/metrics.cpp',
  'commands/paths.cpp',
  'commands/reload.cpp',
  'commands/run.cpp',
  'commands/status.cpp',
  'commands/stop.cpp',
  'commands/top.cpp',
  'commands/verify.cpp',
  'commands/warm.cpp',
  'inspect/activity.cpp',
  'inspect/direct_sa.cpp',
  'inspect/explanation.cpp',
  'inspect/latency.cpp',
  'inspect/screen.cpp',
  include_directories: command_includes,
  link_with: command_line,
  dependencies: agent,
  cpp_args: [
    '-DSACACHE_VERSION="@0@"'.format(meson.project_version()),
    '-DSACACHE_BIN_TO_LIB="@0@"'.format(bin_to_lib),
  ],
  override_options: cold_code,
  install: true)

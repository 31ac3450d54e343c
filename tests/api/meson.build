api_programs = [
  scale_programs,
  table_guard,
  executable('echo-user', 'programs/echo_user.c', dependencies: ibumad),
  shared_module('no-plugin', '../bench/empty.c', name_prefix: ''),
]
foreach name, versions_ahead : {'echo': 0, 'echo-next': 1}
  api_programs += shared_module(name, 'programs/echo_plugin.c', name_prefix: '',
    c_args: '-DVERSIONS_AHEAD=@0@'.format(versions_ahead), include_directories: project_includes, dependencies: threads)
endforeach

test('api',
  executable('api-tests', 'plugin_test.cpp',
    include_directories: project_includes, dependencies: [doctest_main, standin], override_options: quick_build),
  suite: 'api', depends: api_programs, timeout: 240)

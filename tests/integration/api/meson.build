load_local = executable('load-local', 'programs/load_local.c', dependencies: dl)
api_programs = [
  fake_programs,
  table_guard,
  example_programs,
  api_client,
  executable('bad-arguments', 'programs/bad_arguments.c', dependencies: sacache_api),
  executable('asker-linked', 'programs/path_asker.c', dependencies: [sacache_api, ibumad]),
  executable('asker-by-handle', 'programs/path_asker.c', c_args: '-DBY_HANDLE', dependencies: dl),
  shared_module('asker', 'programs/path_asker.c', dependencies: ibumad),
  load_local,
  executable('echo-user', 'programs/echo_user.c', dependencies: ibumad),
  shared_module('detour', 'programs/detour_plugin.c', name_prefix: '', include_directories: project_includes),
  shared_module('dlsym-wrapper', 'programs/dlsym_wrapper.c', dependencies: dl, c_args: no_sanitizer,
    override_options: 'optimization=2'),
  shared_module('no-plugin', '../../bench/empty.c', name_prefix: ''),
]
foreach name, versions_ahead : {'echo': 0, 'echo-next': 1}
  api_programs += shared_module(name, 'programs/echo_plugin.c', name_prefix: '',
    c_args: '-DVERSIONS_AHEAD=@0@'.format(versions_ahead), include_directories: project_includes, dependencies: threads)
endforeach

test_programs += {'api': {
  'sources': files(
    'changes_test.cpp',
    'linking_test.cpp',
    'paths_test.cpp',
    'plugin_test.cpp',
    'run_test.cpp',
  ),
  'dependencies': [fake_fabric, sacache_api],
  'runs': [api_programs],
  'cpp_args': [
    '-DSANITIZED=@0@'.format(sanitized),
    '-DLIBIBUMAD="@0@"'.format(ibumad.get_variable(pkgconfig: 'libdir') / 'libibumad.so'),
  ],
}}

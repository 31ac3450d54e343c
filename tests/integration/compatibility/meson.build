test_programs += {'compatibility': {
  'sources': files(
    '../relay/network.cpp',
    'binaries_test.cpp',
    'names_test.cpp',
    'upgrade_test.cpp',
  ),
  'dependencies': [fake_fabric, json],
  'runs': [fake_programs, installed_targets, cm_rank],
  'cpp_args': [
    '-DSANITIZED=@0@'.format(sanitized),
    '-DINSTALL_PREFIX="@0@"'.format(get_option('prefix')),
    '-DINSTALL_LIBDIR="@0@"'.format(get_option('prefix') / get_option('libdir')),
  ],
}}

# A sanitizer's runtime would be preloaded into the launchers too.
if not sanitized
  test_programs += {'launch': {
    'sources': files(
      '../ibacm/namespaces.cpp',
      'cached_ranks_test.cpp',
      'cluster.cpp',
      'host_files_test.cpp',
      'launches_test.cpp',
      'prolog_test.cpp',
    ),
    'dependencies': [fake_fabric, agent],
    'runs': [fake_programs, fabric_programs, example_programs, executable('rank', 'programs/rank.c', dependencies: dl)],
    'cpp_args': ['-DINSTALLED_BINDIR="@0@"'.format(bindir)],
  }}
endif

test_programs += {'paths': {
  'sources': files(
    'differential_test.cpp',
    'many_hosts_test.cpp',
    'paths_test.cpp',
    'stock_tools_test.cpp',
  ),
  'dependencies': [fake_fabric, varied_queries],
  'runs': [fake_programs, installed_targets],
}}

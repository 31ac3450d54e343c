test_programs += {'command': {
  'sources': files(
    'agent_test.cpp',
    'inspector_test.cpp',
    'many_hosts_test.cpp',
    'packaging_test.cpp',
    'usage_test.cpp',
  ),
  'dependencies': [fake_fabric, agent, json],
  'runs': [fake_programs, man_pages],
}}

test_programs += {'multicast': {
  'sources': files(
    'holds_test.cpp',
    'model_test.cpp',
    'multicast_test.cpp',
  ),
  'dependencies': [fake_fabric],
  'runs': [fake_programs],
}}

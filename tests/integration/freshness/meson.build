test_programs += {'freshness': {
  'sources': files(
    'freshness_test.cpp',
  ),
  'dependencies': [fake_fabric],
  'runs': [fake_programs],
}}

test_programs += {'freshness': {
  'sources': files(
    'freshness_test.cpp',
    'load_test.cpp',
  ),
  'dependencies': [fake_fabric, json],
  'runs': [fake_programs],
}}

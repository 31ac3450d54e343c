test_programs += {'warm': {
  'sources': files(
    'prolog_test.cpp',
    'restoration_test.cpp',
    'warm_test.cpp',
    'warm_up_test.cpp',
  ),
  'dependencies': [fake_fabric, varied_queries],
  'runs': [fake_programs],
}}

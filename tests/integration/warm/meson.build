test_programs += {'warm': {
  'sources': files(
    'limits_test.cpp',
    'prolog_test.cpp',
    'repeat_test.cpp',
    'restoration_test.cpp',
    'sa_key_test.cpp',
    'warm_test.cpp',
    'warm_up_test.cpp',
  ),
  'dependencies': [fake_fabric, varied_queries],
  'runs': [fake_programs],
}}

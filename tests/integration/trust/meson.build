test_programs += {'trust': {
  'sources': files(
    'access_test.cpp',
    'limits_test.cpp',
    'path_readers_test.cpp',
    'shared_host.cpp',
  ),
  'dependencies': [fake_fabric, client],
  'runs': [fake_programs, api_client],
}}

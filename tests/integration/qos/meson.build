test_programs += {'qos': {
  'sources': files(
    'policy_file_test.cpp',
    'sharing_test.cpp',
  ),
  'dependencies': [fake_fabric, json, qos],
  'runs': [fake_programs, api_client],
}}

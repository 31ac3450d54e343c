test_programs += {'policy': {
  'sources': files(
    'policy_test.cpp',
  ),
  'dependencies': [fake_fabric],
  'runs': [fake_programs],
}}

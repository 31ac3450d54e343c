test_programs += {'faults': {
  'sources': files(
    'faults_test.cpp',
    'misbehaving_sa_test.cpp',
    'success_test.cpp',
  ),
  'dependencies': [fake_fabric],
  'runs': [fake_programs],
}}

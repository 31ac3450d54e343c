test_programs += {'rigs': {
  'sources': files(
    'fake_sa_test.cpp',
    'faults_test.cpp',
    'ibsim_test.cpp',
    'opensm_fabric_test.cpp',
  ),
  'dependencies': [fake_fabric],
  'runs': [fake_programs],
}}

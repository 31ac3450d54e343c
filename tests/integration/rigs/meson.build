test_programs += {'rigs': {
  'sources': files(
    'fake_sa_test.cpp',
    'ibsim_test.cpp',
  ),
  'dependencies': [fake_fabric],
  'runs': [fake_programs],
}}

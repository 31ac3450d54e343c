test_programs += {'hosts': {
  'sources': files('hosts_test.cpp'),
  'dependencies': [fake_fabric, json],
  'runs': [
    fake_programs,
    example_programs,
    executable('smi-user', 'smi_user.c', dependencies: [ibumad, dl]),
  ],
}}

switch_scenario = executable('switch-scenario', 'scenarios.cpp',
  dependencies: [ibumad, test_support], override_options: quick_build)

test_programs += {'switch': {
  'sources': files(
    'contract_test.cpp',
    'processes_test.cpp',
    'repeated_hits_test.cpp',
    'switch_test.cpp',
  ),
  'dependencies': [fake_fabric],
  'runs': [fake_programs, switch_scenario],
}}

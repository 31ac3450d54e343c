test_programs += {'observe': {
  'sources': files(
    'forecast_test.cpp',
    'mode_test.cpp',
    'report_test.cpp',
    'trace_test.cpp',
    '../trust/shared_host.cpp',
  ),
  'dependencies': [fake_fabric, agent],
  'runs': [fake_programs, api_client],
}}

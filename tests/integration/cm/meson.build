test_programs += {'cm': {
  'sources': files(
    'cm_test.cpp',
    'demux_test.cpp',
  ),
  'dependencies': [agent, json],
  'runs': [fabric_programs, cm_rank],
}}

test_programs += {'relay': {
  'sources': files(
    'datagram_test.cpp',
    'network.cpp',
    'protocol_test.cpp',
    'relay_test.cpp',
    'settings_test.cpp',
  ),
  'dependencies': [agent, json],
  'runs': [fabric_programs],
}}

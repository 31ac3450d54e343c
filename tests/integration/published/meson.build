test_programs += {'published': {
  'sources': files(
    '../relay/network.cpp',
    'cluster.cpp',
    'cluster_test.cpp',
    'format_test.cpp',
    'host_test.cpp',
    'web_server.cpp',
  ),
  'dependencies': [agent, fake_fabric],
  'runs': [fake_programs, api_client],
}}

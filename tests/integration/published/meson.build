test_programs += {'published': {
  'sources': files(
    '../relay/network.cpp',
    'cluster.cpp',
    'cluster_test.cpp',
    'format_test.cpp',
    'host_test.cpp',
    'web_server.cpp',
  ) + (is_variable('ibacm_rig') ? files('ibacm_test.cpp') : []),
  'dependencies': [agent, fake_fabric, get_variable('ibacm_rig', [])],
  'runs': [fake_programs, api_client, get_variable('ibacm_programs', [])],
}}

test_programs += {'unit': {
  'sources': files(
    'channel_test.cpp',
    'config_test.cpp',
    'destinations_test.cpp',
    'equivalence_test.cpp',
    'local_service_test.cpp',
    'mad_test.cpp',
    'sa_engine_test.cpp',
    'snapshot_format_test.cpp',
    'store_test.cpp',
    'table_test.cpp',
  ),
  'dependencies': [agent],
}}

test_programs += {'groups': {
  'suite': 'unit',
  'sources': files(
    'groups/journal_test.cpp',
    'groups/ledger_test.cpp',
    'groups/model_test.cpp',
  ),
  'dependencies': [agent, fake_fabric],
}}

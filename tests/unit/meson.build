# One executable for each area, so that a change rebuilds little.
test('config',
  executable('config-tests', 'config_test.cpp',
    dependencies: [doctest_main, test_support, agent_config], override_options: quick_build),
  suite: 'unit')

test('table',
  executable('table-tests', 'channel_test.cpp', 'mad_test.cpp', 'table_test.cpp',
    dependencies: [doctest_main, test_support, table_writer], override_options: quick_build),
  suite: ['unit', 'table'])

test('store',
  executable('store-tests', 'store_test.cpp',
    dependencies: [doctest_main, test_support, agent_core], override_options: quick_build),
  suite: 'unit')

test('groups',
  executable('groups-tests', 'groups/journal_test.cpp', 'groups/ledger_test.cpp', 'groups/model_test.cpp',
    dependencies: [doctest_main, test_support, agent_groups], override_options: quick_build),
  suite: 'unit')

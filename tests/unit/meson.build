test('unit',
  executable('unit-tests',
    'channel_test.cpp', 'config_test.cpp', 'destinations_test.cpp', 'mad_test.cpp', 'snapshot_format_test.cpp',
    'store_test.cpp', 'table_test.cpp',
    dependencies: [doctest_main, test_support, agent], override_options: quick_build),
  suite: 'unit', timeout: 240)

test('groups',
  executable('groups-tests', 'groups/journal_test.cpp', 'groups/ledger_test.cpp', 'groups/model_test.cpp',
    dependencies: [doctest_main, test_support, agent], override_options: quick_build),
  suite: 'unit', timeout: 240)

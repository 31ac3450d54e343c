# One executable for each area, so that a change rebuilds little.
test('config',
  executable('config-tests', 'config_test.cpp',
    dependencies: [doctest_main, test_support, agent_config], override_options: quick_build),
  suite: 'unit')

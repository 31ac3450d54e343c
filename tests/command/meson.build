test('command',
  executable('command-tests', 'inspector_test.cpp', 'packaging_test.cpp', 'usage_test.cpp',
    dependencies: [doctest_main, test_support, agent_logic, json], override_options: quick_build),
  suite: 'command', depends: [sacache_program, get_variable('command_page', [])], timeout: 120)

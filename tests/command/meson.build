test('command',
  executable('command-tests', 'inspector_test.cpp', 'packaging_test.cpp', 'usage_test.cpp',
    dependencies: [doctest_main, test_support, agent, json], override_options: quick_build),
  suite: 'command', depends: [stage, get_variable('command_page', [])], timeout: 120)

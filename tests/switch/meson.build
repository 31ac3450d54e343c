switch_scenario = executable('switch-scenario', 'scenarios.cpp',
  dependencies: [ibumad, test_support], override_options: quick_build)

test('switch',
  executable('switch-tests', 'switch_test.cpp', dependencies: [doctest_main, standin], override_options: quick_build),
  suite: 'switch', depends: [scale_programs, switch_scenario], timeout: 120)

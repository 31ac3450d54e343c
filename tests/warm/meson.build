test('warm',
  executable('warm-tests', 'prolog_test.cpp', 'restoration_test.cpp', 'warm_up_test.cpp',
    dependencies: [doctest_main, standin], override_options: quick_build),
  suite: 'warm', depends: scale_programs, timeout: 240)

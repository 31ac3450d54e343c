test('trust',
  executable('trust-tests', 'access_test.cpp', 'limits_test.cpp', 'shared_host.cpp',
    dependencies: [doctest_main, standin, client], override_options: quick_build),
  suite: 'trust', depends: scale_programs, timeout: 240)

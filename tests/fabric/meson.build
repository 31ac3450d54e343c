test('fabric',
  executable('fabric-tests', 'harness_test.cpp',
    dependencies: [doctest_main, test_support], override_options: quick_build),
  suite: 'fabric', depends: fabric_programs, timeout: 600)

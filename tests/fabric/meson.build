test('fabric',
  executable('fabric-tests',
    'command_test.cpp', 'differential_test.cpp', 'faults_test.cpp', 'freshness_test.cpp', 'harness_test.cpp',
    'multicast_model_test.cpp', 'multicast_test.cpp',
    'paths_test.cpp', 'policy_test.cpp', 'processes_test.cpp', 'stock_tools_test.cpp', 'varied_queries.cpp',
    'warm_test.cpp',
    include_directories: project_includes, dependencies: [doctest_main, test_support, json],
    override_options: quick_build, cpp_args: no_sanitizer),
  suite: 'fabric', depends: fabric_programs, timeout: 600)

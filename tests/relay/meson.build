test('relay',
  executable('relay-tests', 'datagram_test.cpp', 'fabric_test.cpp', 'network.cpp', 'protocol_test.cpp', 'settings_test.cpp',
    include_directories: project_includes, dependencies: [doctest_main, test_support, agent, json],
    override_options: quick_build),
  suite: 'relay', depends: fabric_programs, timeout: 240)

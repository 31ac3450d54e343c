low_mtus = shared_module('low-mtus', 'low_mtus.c', dependencies: [dl, opensm_headers])

test_programs += {'publisher': {
  'sources': files(
    'exact_test.cpp',
    'hosts_test.cpp',
    'publisher_fixture.cpp',
    'refusal_test.cpp',
    'service_test.cpp',
  ),
  'dependencies': [fake_fabric, json, publish_pass],
  'runs': [fake_programs, low_mtus],
}}

stop_at_leave = shared_module('stop-at-leave', 'stop_at_leave.c',
  dependencies: dl, c_args: no_sanitizer, link_args: no_sanitizer)

test_programs += {'multicast': {
  'sources': files(
    'holds_test.cpp',
    'invariants_test.cpp',
    'model_test.cpp',
    'multicast_test.cpp',
  ),
  'dependencies': [fake_fabric],
  'runs': [fake_programs, stop_at_leave],
}}

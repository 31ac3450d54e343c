# A sanitized program takes too long to start in an emulator; the same cases run sanitized on the fake fabric.
if not sanitized
  guest_tests = executable('guest-tests', 'cm_test.cpp', 'guest_test.cpp', '../switch/contract_test.cpp', guest_rig,
    dependencies: [doctest_main, fake_fabric], override_options: quick_build)
  test('kernel', executable('kernel-tests', 'boot.cpp', dependencies: fake_fabric, override_options: quick_build),
    suite: 'kernel', depends: [fake_programs, guest_tests, cm_rank], timeout: 900)
endif

if has_guest
  test('port-events',
    executable('port-events-tests', 'port_events_test.cpp', dependencies: guest_main, override_options: quick_build),
    suite: 'kernel', depends: guest_programs, kwargs: guest_test)
endif

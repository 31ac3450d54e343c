# The same contract cases run sanitized on the fake fabric.
if not has_guest or umad2sim == ''
  subdir_done()
endif

umad_tests = executable('umad-tests', 'cm_test.cpp', 'umad_test.cpp', '../switch/contract_test.cpp', guest_rig,
  dependencies: [guest_main, fake_fabric], override_options: quick_build)
test('ib_umad', executable('with-opensm', 'with_opensm.cpp', dependencies: fake_fabric, override_options: quick_build),
  suite: 'kernel', depends: [fake_programs, umad_tests, cm_rank], kwargs: guest_test + {'args': [umad_tests, '--tap']})

port_tests = files('hosts_test.cpp', 'port_events_test.cpp', 'sm_restart_test.cpp')
if is_variable('ibacm_rig')
  port_tests += files('ibacm_test.cpp', 'neighbours_test.cpp')
endif
test('real ports',
  executable('ports-tests', port_tests,
    dependencies: [guest_main, get_variable('ibacm_rig', [])], override_options: quick_build),
  suite: 'kernel', depends: guest_programs, kwargs: guest_test)

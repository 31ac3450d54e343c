if not has_guest
  subdir_done()
endif

test('RDMA CM',
  executable('rdma-cm-tests', 'netlink_test.cpp', 'programs_test.cpp', 'qos_test.cpp', 'routes_test.cpp',
    'warm_test.cpp',
    dependencies: [guest_main, project_headers], override_options: quick_build),
  suite: 'kernel', depends: [guest_programs, cluster_demo], kwargs: guest_test)

if not has_guest
  subdir_done()
endif

rdma_calls = [
  executable('rdma-calls', 'programs/rdma_calls.c', dependencies: [rdmacm, threads]),
  shared_module('rdma-calls', 'programs/rdma_calls.c', dependencies: [rdmacm, threads]),
]
test('RDMA CM',
  executable('rdma-cm-tests',
    'netlink_test.cpp', 'preload_test.cpp', 'programs_test.cpp', 'qos_test.cpp', 'routes_test.cpp', 'warm_test.cpp',
    dependencies: [guest_main, project_headers], override_options: quick_build),
  suite: 'kernel', depends: [guest_programs, cluster_demo, load_local, rdma_calls], kwargs: guest_test)

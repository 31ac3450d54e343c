guest_rig = files('guest_rig.cpp')

# A sanitized program takes too long to start in an emulator.
has_guest = not sanitized
if not has_guest
  subdir_done()
endif

# What a test in the guest runs.
guest_programs = [stage, umad_client, executable('rdma-routes', 'programs/rdma_routes.c', dependencies: rdmacm)]

# In place of doctest_main, for a program whose cases run in the guest. Register it with `kwargs: guest_test`.
guest_main = declare_dependency(
  dependencies: [doctest, json, test_support],
  compile_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
  link_with: static_library('guest-main', 'guest_fabric.cpp', 'guest_main.cpp',
    dependencies: [doctest, json, test_support], override_options: quick_build + ['unity=off']))
guest_test = {'args': '--tap', 'protocol': 'tap', 'timeout': 960, 'priority': 2}

# A sanitized program takes too long to start in an emulator; the same cases run sanitized on the stand-in.
if not sanitized
  guest_tests = executable('guest-tests', 'cm_test.cpp', 'guest_rig.cpp', 'guest_test.cpp',
    dependencies: [doctest_main, standin], link_whole: contract_tests, override_options: quick_build)
  test('kernel', executable('kernel-tests', 'boot.cpp', dependencies: standin, override_options: quick_build),
    suite: 'kernel', depends: [scale_programs, guest_tests, cm_rank], timeout: 900)
endif

# rig/run compiles this itself, for each boot's SM LID. The target is there for the linter.
shared_module('roce-address', 'rig/roce_address.c', c_args: '-DSM_LID=1', dependencies: dl, build_by_default: false)

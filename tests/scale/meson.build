scale_programs = [
  fabric_programs,
  shared_module('umad-standin', 'standin/device.c',
    include_directories: test_includes, dependencies: [dl, threads], c_args: no_sanitizer, link_args: no_sanitizer),
  shared_module('sa-channel', 'programs/sa_channel.c',
    dependencies: [ibumad, dl, threads], c_args: no_sanitizer, link_args: no_sanitizer),
]
foreach name, source : {
  'chaos-worker': 'chaos/worker.cpp', 'job-rank': 'programs/rank.cpp', 'umad-probe': 'programs/probe.cpp',
}
  scale_programs += executable(name, source, dependencies: [ibumad, test_support], override_options: quick_build)
endforeach

# For a test that uses Standin; give it `scale_programs` as its `depends`.
standin = declare_dependency(
  dependencies: [ibumad, test_support],
  link_with: static_library('standin',
    'standin/driver.cpp', 'standin/gate.cpp', 'standin/model_sa.cpp', 'standin/rig.cpp', 'standin/standin.cpp',
    dependencies: test_support,
    override_options: quick_build,
    cpp_args: '-DSANITIZER_RUNTIME="@0@"'.format(sanitizer_runtime)))

contract_tests = static_library('contract-tests', 'contract_test.cpp',
  dependencies: [doctest_main, standin], override_options: quick_build)

test('scale',
  executable('scale-tests', 'command_test.cpp', 'model_test.cpp', 'multicast_test.cpp', 'scale_test.cpp',
    dependencies: [doctest_main, standin], link_whole: contract_tests, override_options: quick_build),
  suite: 'scale', depends: scale_programs, timeout: 600)

chaos = executable('chaos', 'chaos/chaos.cpp', 'chaos/damage.cpp', dependencies: standin, override_options: quick_build)
alias_target('chaos-programs', chaos, scale_programs)
test('100 kills and stops harm nobody', chaos, args: ['1', '100'], suite: 'chaos', depends: scale_programs, timeout: 600)

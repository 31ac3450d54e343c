# What a test that uses FakeFabric or OpenSmFabric runs.
fake_programs = [
  fabric_programs,
  shared_module('umad-fake', 'device.c',
    include_directories: test_includes, dependencies: [dl, threads], c_args: no_sanitizer, link_args: no_sanitizer),
  shared_module('sa-channel', 'programs/sa_channel.c',
    dependencies: [ibumad, dl, threads], c_args: no_sanitizer, link_args: no_sanitizer),
]
foreach name, source : {'job-rank': 'programs/rank.cpp', 'umad-probe': 'programs/probe.cpp'}
  fake_programs += executable(name, source, dependencies: [ibumad, test_support], override_options: quick_build)
endforeach

fake_fabric = declare_dependency(
  dependencies: [ibumad, test_support],
  link_with: static_library('fake-fabric',
    'fake_driver.cpp', 'fake_fabric.cpp', 'fake_host.cpp', 'gate.cpp', 'model_sa.cpp', 'opensm_fabric.cpp', 'rig.cpp',
    dependencies: test_support,
    override_options: quick_build,
    cpp_args: '-DSANITIZER_RUNTIME="@0@"'.format(sanitizer_runtime)))

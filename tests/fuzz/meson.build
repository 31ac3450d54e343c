report_sources = []
foreach name : ['control.cpp', 'output.cpp', 'report/report.cpp', 'status_report.cpp']
  report_sources += meson.project_source_root() / 'tools/sacache' / name
endforeach

fuzz_targets = declare_dependency(
  link_whole: static_library('fuzz-targets',
    'files.cpp', 'libfuzzer.cpp', 'mads.cpp', 'messages.cpp', 'netlink.cpp', 'peers.cpp', 'published.cpp',
    'qos_policy.cpp', 'tables.cpp',
    'target.cpp', 'words.cpp',
    'activity.cpp', report_sources,
    include_directories: command_includes,
    dependencies: [test_support, json, client, fmt], override_options: quick_build),
  dependencies: [test_support, agent])

# Apart, since OpenSM's headers define macros such as IN and TRUE.
fuzz_targets = declare_dependency(dependencies: [fuzz_targets, publish_pass],
  link_whole: static_library('fuzz-subnet', 'subnet.cpp', dependencies: [test_support, publish_pass, opensm_headers],
    override_options: quick_build))

fuzz_driver = executable('fuzz-driver', 'driver.cpp', dependencies: fuzz_targets, override_options: quick_build)
foreach name : [
  'subnet',
  'cm', 'config', 'holds', 'hostfile', 'hostlist', 'journal', 'messages', 'relay', 'replica', 'requests', 'snapshot',
  'table', 'netlink', 'published', 'qos', 'wire', 'words',
  'log', 'report',
]
  test('mutations break no promise of ' + name, fuzz_driver, args: name, suite: 'fuzz',
    depends: [fuzz_driver, supervise], timeout: 120)
endforeach

if cpp.get_id() == 'clang'
  executable('fuzzer', dependencies: fuzz_targets, link_args: '-fsanitize=fuzzer', link_language: 'cpp',
    build_by_default: false)
endif

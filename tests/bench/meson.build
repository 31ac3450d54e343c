# The meter replaces malloc and forbids system calls, and a sanitizer can do without neither.
if sanitized
  subdir_done()
endif

measured_build = ['optimization=2', 'debug=false']
bench_meter = executable('bench-meter', 'meter.cpp',
  dependencies: [ibumad, test_support], override_options: measured_build, export_dynamic: true)

test_programs += {'hits': {
  'suite': 'bench',
  'sources': files(
    'hit_test.cpp',
  ),
  'dependencies': [fake_fabric],
  'runs': [fake_programs, bench_meter],
}}

leaves_bench = executable('leaves-bench', 'leaves.cpp',
  dependencies: [fake_fabric, dependency('fmt')], override_options: quick_build, build_by_default: false)

publishing_bench = executable('publishing-bench', 'publishing.cpp', 'results.cpp',
  link_with: static_library('tree-model', 'tree_model.cpp',
    dependencies: [fake_fabric, opensm_headers], override_options: measured_build, build_by_default: false),
  dependencies: [fake_fabric, fmt, json], override_options: quick_build, build_by_default: false)

if has_guest and is_variable('ibacm_rig')
  alias_target('route-bench-programs', guest_programs,
    executable('route-bench', 'routes.cpp',
      dependencies: [guest_main, ibacm_rig, fmt], override_options: quick_build, build_by_default: false))
endif

opasadb = cpp.find_library('opasadb', required: false)
if opasadb.found()
  yardsticks = static_library('yardsticks', 'floor.cpp', 'opasadb.cpp',
    dependencies: [opasadb, dl, test_support], override_options: measured_build, build_by_default: false)
  bench = executable('bench', 'agent.cpp', 'bench.cpp', 'hits.cpp', 'results.cpp',
    dependencies: [fake_fabric, dependency('fmt')], link_with: yardsticks, override_options: quick_build,
    export_dynamic: true, build_by_default: false)
  api_meter = executable('api-meter', 'api_meter.cpp',
    dependencies: [sacache_api, test_support], override_options: measured_build, build_by_default: false)
  alias_target('bench-programs', bench, bench_meter, api_meter, leaves_bench, publishing_bench, fake_programs, supervise,
    shared_module('empty', 'empty.c', build_by_default: false))
endif

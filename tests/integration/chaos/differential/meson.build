# Without ibacm, the preload takes its seat.
differential_needs = [fake_fabric, get_variable('ibacm_rig', [])]
workload = static_library('workload', 'workload.cpp', dependencies: test_support, override_options: quick_build)
differential_programs = [
  fake_programs,
  get_variable('ibacm_programs', []),
  executable('differential-player', 'player.cpp', link_with: workload,
    dependencies: [differential_needs, dl, project_headers], override_options: quick_build),
]
differential = executable('differential', 'differential.cpp', 'judge.cpp', 'tested_host.cpp', link_with: workload,
  dependencies: differential_needs, override_options: quick_build)

# A sanitized agent is too slow to be compared with the wire.
if not sanitized
  test('nine random workloads are never worse than the wire', differential, args: ['0', '9'],
    suite: 'chaos', depends: differential_programs, priority: 50, timeout: 600)
endif

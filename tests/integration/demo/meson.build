demo = executable('demo', 'demo.cpp', 'published_step.cpp', '../published/cluster.cpp',
  dependencies: [get_variable('ibacm_rig', test_support), fake_fabric, json, project_headers],
  override_options: quick_build)
demo_needs = [get_variable('ibacm_programs', []), fake_programs]
if has_guest
  cluster_demo = executable('cluster-demo', 'cluster_demo.cpp', dependencies: guest_main, override_options: quick_build)
endif
alias_target('demo-programs', demo, supervise, demo_needs, has_guest ? [cluster_demo, guest_programs] : [])
test('the demo runs to its end', demo, args: '16', suite: 'demo', depends: demo_needs, timeout: 120)

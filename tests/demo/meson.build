demo = executable('demo', 'demo.cpp', dependencies: test_support, override_options: quick_build)
alias_target('demo-programs', demo, supervise, fabric_programs)
test('the demo runs to its end', demo, args: '16', suite: 'fabric', depends: fabric_programs, timeout: 120)

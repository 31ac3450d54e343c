chaos_programs = fake_programs + [
  executable('chaos-worker', 'worker.cpp', dependencies: [ibumad, test_support], override_options: quick_build),
]
chaos = executable('chaos', 'chaos.cpp', 'damage.cpp',
  dependencies: [agent, fake_fabric], override_options: quick_build)
subdir('differential')
alias_target('chaos-programs', chaos, chaos_programs, differential, differential_programs)
test('100 kills and stops harm nobody', chaos, args: ['1', '100'], suite: 'chaos', depends: chaos_programs, timeout: 600)

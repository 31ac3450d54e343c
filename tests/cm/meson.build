cm_rank = executable('cm-rank', 'rank.c', dependencies: [sacache_cm, ibumad])

test('cm',
  executable('cm-tests', 'fabric_test.cpp', 'demux_test.cpp',
    dependencies: [doctest_main, test_support, agent, json], override_options: quick_build),
  suite: 'cm', depends: [fabric_programs, cm_rank], timeout: 240)

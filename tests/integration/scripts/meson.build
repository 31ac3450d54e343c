test('each rule for the layers can fail', find_program('layers_test'), args: files('../../../scripts/check-layers'),
  suite: 'runner', depends: supervise, timeout: 120)

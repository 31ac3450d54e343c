# A sanitizer's runtime would be preloaded into the launchers too.
if not sanitized
  test_programs += {'launch': {
    'sources': files('cached_ranks_test.cpp'),
    'runs': [fake_programs, fabric_programs, example_programs],
  }}
endif

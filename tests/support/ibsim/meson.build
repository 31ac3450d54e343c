sa_tap = shared_module('sa-tap', 'programs/sa_tap.c',
  include_directories: test_includes, dependencies: [ibumad, dl], c_args: no_sanitizer, link_args: no_sanitizer)

varied_queries = declare_dependency(sources: files('varied_queries.cpp'))

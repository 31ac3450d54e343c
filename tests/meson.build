test_includes = include_directories('.')
doctest = dependency('doctest')

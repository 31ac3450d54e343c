test_includes = include_directories('.')
doctest = dependency('doctest')

subdir('support')
subdir('fabric')
subdir('demo')
subdir('unit')
subdir('scale')
subdir('kernel')

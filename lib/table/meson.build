table_library = static_library('table',
  'files.cpp',
  'policy.cpp',
  'replica.cpp',
  'table_reader.cpp',
  dependencies: mad,
  kwargs: client_options)
table = declare_dependency(link_with: table_library, dependencies: mad)

subdir('writer')

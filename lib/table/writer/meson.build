table_writer_library = static_library('table-writer',
  'cell_writer.cpp',
  'pilots.cpp',
  'replica_writer.cpp',
  'table_writer.cpp',
  dependencies: table,
  kwargs: library_options)
table_writer = declare_dependency(link_with: table_writer_library, dependencies: table)

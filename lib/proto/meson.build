proto_library = static_library('proto',
  'channel.cpp',
  'hold_file.cpp',
  'run_directory.cpp',
  dependencies: table,
  kwargs: client_options)
proto = declare_dependency(link_with: proto_library, dependencies: table)

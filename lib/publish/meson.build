publish_format_dependencies = [mad, text, table_writer, sodium]
publish_format_library = static_library('publish-format',
  'format.cpp',
  'generation.cpp',
  'host_tables.cpp',
  'keys.cpp',
  'output.cpp',
  dependencies: publish_format_dependencies)
publish_format = declare_dependency(link_with: publish_format_library, dependencies: publish_format_dependencies)

if not has_published
  subdir_done()
endif

publish_pass_dependencies = [publish_format, qos, subnet_records]
publish_pass_library = static_library('publish-pass',
  'classes.cpp',
  'pass.cpp',
  'routes.cpp',
  'sa_reader.cpp',
  'subnet.cpp',
  'views.cpp',
  dependencies: publish_pass_dependencies)
publish_pass = declare_dependency(link_with: publish_pass_library, dependencies: publish_pass_dependencies)

api_library = static_library('api',
  'path_calls.cpp',
  'port_calls.cpp',
  'session.cpp',
  'sessions.cpp',
  'wire.cpp',
  kwargs: client_options)

install_subdir(meson.project_source_root() / 'include/sacache', install_dir: get_option('includedir'))

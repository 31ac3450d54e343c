api_library = static_library('api',
  'agent_calls.cpp',
  'environment_call.cpp',
  'errand.cpp',
  'group_calls.cpp',
  'path_calls.cpp',
  'port_calls.cpp',
  'session.cpp',
  'sessions.cpp',
  'watch_calls.cpp',
  'watches.cpp',
  'wire.cpp',
  kwargs: client_options)

install_subdir(meson.project_source_root() / 'include/sacache', install_dir: get_option('includedir'))

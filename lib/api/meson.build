api_library = static_library('api',
  'agent_calls.cpp',
  'agent_rpc.cpp',
  'environment_call.cpp',
  'group_calls.cpp',
  'path_calls.cpp',
  'port_calls.cpp',
  'session.cpp',
  'watch_calls.cpp',
  'watches.cpp',
  dependencies: switch,
  kwargs: client_options)
api = declare_dependency(link_with: api_library, dependencies: switch)

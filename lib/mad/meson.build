mad_library = static_library('mad',
  'equivalence.cpp',
  'framing.cpp',
  'member_rules.cpp',
  'node_record.cpp',
  'notice.cpp',
  'port_state.cpp',
  'query_key.cpp',
  'record_type.cpp',
  'sa_mad.cpp',
  dependencies: base,
  # The linker then takes only the objects that a client calls, and none that needs the C++ runtime.
  override_options: 'unity=off',
  kwargs: client_options)
mad = declare_dependency(link_with: mad_library, dependencies: base)

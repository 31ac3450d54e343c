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

if not has_published
  subdir_done()
endif

# OpenSM's headers include each other by their paths from this directory. Nothing of OpenSM is linked.
opensm_headers = declare_dependency(
  compile_args: '-idirafter' + ibumad.get_variable(pkgconfig: 'includedir') / 'infiniband')
cpp.has_header('iba/ib_types.h', dependencies: opensm_headers, required: true)
subnet_records = declare_dependency(dependencies: mad,
  link_with: static_library('subnet-records', 'subnet_records.cpp', dependencies: [mad, opensm_headers]))

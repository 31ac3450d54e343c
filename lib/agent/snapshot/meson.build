snapshot_format = declare_dependency(
  link_with: static_library('snapshot_format', 'format.cpp', 'moment.cpp', 'saved_class.cpp',
    dependencies: [common, fmt], override_options: cold_code),
  dependencies: [common, fmt])

agent_services += declare_dependency(
  link_with: static_library('agent_snapshot', 'file.cpp', 'restoration.cpp', 'snapshots.cpp',
    dependencies: [snapshot_format, agent_warm], override_options: cold_code),
  dependencies: [snapshot_format, agent_warm])

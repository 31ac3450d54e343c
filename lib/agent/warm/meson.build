# Reads what people write and what the SA says of nodes. It has no I/O, and the command uses it too.
destinations = declare_dependency(
  link_with: static_library('destinations',
    '../../mad/node_record.cpp', 'address.cpp', 'host_files.cpp', 'hostlist.cpp', 'node_index.cpp', 'targets.cpp',
    dependencies: agent_config),
  dependencies: agent_config)

agent_warm = declare_dependency(
  link_with: static_library('agent_warm',
    'job.cpp', 'node_directory.cpp', 'paced_queries.cpp', 'path_fetch.cpp', 'warmer.cpp',
    dependencies: [destinations, agent_core],
    override_options: cold_code),
  dependencies: [destinations, agent_core])
agent_services += agent_warm

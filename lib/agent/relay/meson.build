sodium = dependency('libsodium')

# The decisions, without I/O.
relay_protocol = declare_dependency(
  link_with: static_library('relay-protocol', 'datagram.cpp', 'key_file.cpp', 'listener.cpp', 'publisher.cpp',
    dependencies: [agent_config, sodium], override_options: cold_code),
  dependencies: [agent_config, sodium])

agent_services += declare_dependency(
  link_with: static_library('agent-relay', 'group_socket.cpp', 'listener_role.cpp', 'relay_role.cpp', 'relaying.cpp',
    dependencies: [relay_protocol, agent_core], override_options: cold_code),
  dependencies: relay_protocol)

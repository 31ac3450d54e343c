# The decisions, without I/O.
cm_switchboard = declare_dependency(
  link_with: static_library('cm-switchboard', 'switchboard.cpp', dependencies: common), dependencies: common)

agent_services += declare_dependency(
  link_with: static_library('agent-cm', 'dispatcher.cpp',
    dependencies: [cm_switchboard, agent_core], override_options: cold_code),
  dependencies: cm_switchboard)

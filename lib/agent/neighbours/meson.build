# The ibacm provider uses the table too.
mnl = dependency('libmnl')
neighbour_table = declare_dependency(
  link_with: static_library('neighbour_table', 'neighbour_table.cpp',
    include_directories: project_includes, gnu_symbol_visibility: 'inlineshidden', pic: true, dependencies: mnl),
  dependencies: mnl)

agent_services += declare_dependency(
  link_with: static_library('agent_neighbours', 'neighbour_watch.cpp', dependencies: [agent_core, neighbour_table]),
  dependencies: neighbour_table)

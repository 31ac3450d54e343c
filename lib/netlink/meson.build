netlink_library = static_library('netlink',
  'ipoib_interfaces.cpp',
  has_netlink ? ['local_service.cpp', 'neighbour_table.cpp'] : [],
  dependencies: [mad, mnl],
  kwargs: library_options)
netlink = declare_dependency(link_with: netlink_library, dependencies: [mad, mnl])

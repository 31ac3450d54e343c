subdir('config')

agent_core = declare_dependency(
  link_with: static_library('agent_core',
    'api/api_service.cpp',
    'core/connection.cpp',
    'core/device.cpp',
    'core/event_loop.cpp',
    'core/peer.cpp',
    'core/port_monitor.cpp',
    'core/report.cpp',
    'core/sa_client.cpp',
    'core/served_port.cpp',
    'core/store.cpp',
    'freshness/audit_sample.cpp',
    'freshness/auditor.cpp',
    'freshness/subscriptions.cpp',
    'paths/queries.cpp',
    'paths/replica_contents.cpp',
    'paths/replicator.cpp',
    'plugins/plugin_list.cpp',
    dependencies: [table_writer, agent_config, fmt, json, ibumad, ibverbs]),
  dependencies: [table_writer, agent_config, fmt, json, ibumad, ibverbs])

# Each further service is a folder and a library of its own, and adds itself to this list.
agent_services = []
subdir('warm')
subdir('relay')
subdir('groups')
subdir('snapshot')
subdir('cm')
subdir('neighbours')

agent = declare_dependency(
  link_with: static_library('agent',
    'host.cpp',
    'host_control.cpp',
    'process.cpp',
    'residence.cpp',
    'server.cpp',
    'services.cpp',
    cpp_args: '-DSACACHE_VERSION="@0@"'.format(meson.project_version()),
    dependencies: [agent_services, agent_core]),
  dependencies: [agent_services, agent_core])

rdmacm_headers = rdmacm.partial_dependency(compile_args: true, includes: true)
rdmacm_front_end = declare_dependency(
  link_with: static_library('rdmacm-front-end',
    'interposer.cpp',
    'miss_queue.cpp',
    'real_rdmacm.cpp',
    'route_errors.cpp',
    'route_port.cpp',
    dependencies: [client, rdmacm_headers],
    kwargs: client_options),
  dependencies: [client, rdmacm_headers])

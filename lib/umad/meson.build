umad_library = static_library('umad',
  'ibsim_transport.cpp',
  'local_smp.cpp',
  'mad_port.cpp',
  'port_discovery.cpp',
  'real_umad.cpp',
  'sa_engine.cpp',
  'sa_sender.cpp',
  'sa_wire.cpp',
  'transport.cpp',
  dependencies: mad,
  kwargs: client_options)
umad = declare_dependency(link_with: umad_library, dependencies: mad)

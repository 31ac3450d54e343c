umad_library = static_library('umad',
  'local_smp.cpp',
  'real_umad.cpp',
  dependencies: mad,
  kwargs: client_options)
umad = declare_dependency(link_with: umad_library, dependencies: mad)

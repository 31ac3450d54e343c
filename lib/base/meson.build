base_library = static_library('base',
  'atomic_file.cpp',
  'fork_safe.cpp',
  'helper_thread.cpp',
  'lock.cpp',
  'next_symbol.cpp',
  'ready_signal.cpp',
  'trace.cpp',
  'wakeup_fd.cpp',
  dependencies: [project_headers, boost, threads, dl],
  kwargs: client_options)
base = declare_dependency(link_with: base_library, dependencies: [project_headers, boost, threads, dl])

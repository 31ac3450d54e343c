if not has_ibacm_provider
  subdir_done()
endif

# ibacm defines the acm_* functions. The provider's thread outlives a dlclose.
provider_map = meson.current_source_dir() / 'provider.map'
ibacm_provider = shared_module('sacache-ibacm',
  'address_book.cpp',
  'hosts_file.cpp',
  'interfaces.cpp',
  'lookup.cpp',
  'lookups.cpp',
  'options.cpp',
  'provider.cpp',
  'question.cpp',
  'request.cpp',
  'word_file.cpp',
  dependencies: [client, netlink, text, ibumad],
  cpp_args: rtti_args,
  gnu_symbol_visibility: 'inlineshidden',
  link_args: ['-Wl,--version-script=' + provider_map, '-Wl,-z,nodelete'],
  link_depends: provider_map,
  install: true,
  install_dir: get_option('libdir') / 'ibacm')

# The library and the program find each other by their installed paths, so they run from a copy that is laid out
# as an installation is: the prefix, under this folder of the build tree.
staged_bindir = meson.current_build_dir() + bindir
staged_libdir = meson.current_build_dir() + libdir

staged_files = {
  staged_bindir / 'sacache': sacache_program,
  staged_libdir / 'libsacache.so.0': sacache_library,
  staged_libdir / 'libsacache-cm.so.0': cm_library,
  staged_libdir / 'sacache/stand-in/libibumad.so': ibumad_shim,
  staged_libdir / 'sacache/audit/rank-setup.so': rank_setup,
}
if has_ibacm_provider
  staged_files += {staged_libdir / 'ibacm/libsacache-ibacm.so': ibacm_provider}
endif

# The outputs are empty files that record when each copy was made.
copies = []
foreach path, target : staged_files
  record = target.name() + '@0@.staged'.format(copies.length())
  copies += custom_target(record, input: target, output: record,
    command: ['install', '-D', '@INPUT@', path], capture: true)
endforeach
stage = custom_target('stage', input: copies, output: 'staged', capture: true, build_by_default: true,
  command: ['ln', '-sf', 'libsacache.so.0', staged_libdir / 'libsacache-preload.so'])

# For programs of this build that link with the libraries. With link_with they would load the unstaged ones, which
# cannot find the program.
sacache_api = declare_dependency(sources: stage, include_directories: project_includes,
  link_args: ['-L' + staged_libdir, '-l:libsacache.so.0', '-Wl,-rpath,' + staged_libdir])
sacache_cm = declare_dependency(link_args: '-l:libsacache-cm.so.0', dependencies: sacache_api)

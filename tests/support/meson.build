umad2sim = ''
foreach libdir : system_libdirs
  candidate = '/usr' / libdir / 'umad2sim/libumad2sim.so'
  if umad2sim == '' and import('fs').exists(candidate)
    umad2sim = candidate
  endif
endforeach
if umad2sim == ''
  warning('ibsim is not installed, so the tests that need a fabric are skipped; scripts/test installs it')
endif

sanitizer_runtime = ''
foreach sanitizer, runtime : {'address': 'libasan.so', 'thread': 'libtsan.so'}
  if get_option('b_sanitize').contains(sanitizer)
    sanitizer_runtime = run_command(cpp.cmd_array(), '-print-file-name=' + runtime, check: true).stdout().strip()
  endif
endforeach

# Harness code is never the thing measured, so it is built for a short compile time.
quick_build = ['optimization=0', 'debug=false']
no_sanitizer = ['-fno-sanitize=all']

supervise = executable('supervise', 'programs/supervise.c', c_args: no_sanitizer, link_args: no_sanitizer)

subdir('ibsim')

test_support = declare_dependency(
  include_directories: test_includes,
  dependencies: threads,
  link_with: static_library('test-support',
    'client.cpp', 'files.cpp', 'process.cpp', 'sa_messages.cpp',
    'ibsim/fabric.cpp', 'ibsim/fat_tree.cpp', 'ibsim/host.cpp', 'ibsim/sa_traffic.cpp',
    include_directories: test_includes,
    override_options: quick_build,
    cpp_args: no_sanitizer + [
      '-DSOURCE_DIR="@0@"'.format(meson.project_source_root()),
      '-DBUILD_DIR="@0@"'.format(meson.project_build_root()),
      '-DSTAGED_BINDIR="@0@"'.format(staged_bindir),
      '-DSTAGED_LIBDIR="@0@"'.format(staged_libdir),
      '-DUMAD2SIM="@0@"'.format(umad2sim),
      '-DSANITIZER_RUNTIME="@0@"'.format(sanitizer_runtime),
    ]))

doctest_main = declare_dependency(
  include_directories: test_includes,
  dependencies: doctest,
  compile_args: '-DDOCTEST_CONFIG_SUPER_FAST_ASSERTS',
  link_with: static_library('doctest-main', 'doctest_main.cpp',
    dependencies: doctest, override_options: quick_build, cpp_args: no_sanitizer))

subdir('client')

# What a test that uses Fabric runs.
fabric_programs = [sa_tap, umad_client, stage]

subdir('fake')
subdir('qemu')

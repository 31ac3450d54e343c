test_includes = include_directories('.')
doctest = dependency('doctest')
# Under /usr, where the distribution may keep the libraries of ibsim and ibacm.
system_libdirs = [get_option('libdir'), 'lib' / host_machine.cpu_family() + '-linux-gnu', 'lib64', 'lib']

# The doctest programs, by name. Each folder adds its own, and NAME is built as tests/NAME-tests.
#   sources        the files, with those of the cases named *_test.cpp
#   dependencies   beyond doctest and the support library
#   runs           the targets that the cases run or load
#   cpp_args, suite (default: the name), timeout (in seconds, for each case), priority (higher starts earlier)
test_programs = {}

subdir('support')
fabric_programs += supervise
fake_programs += supervise
add_test_setup('isolated', is_default: true,
  exe_wrapper: [find_program('support/runner/run-test'), meson.project_build_root()])

subdir('unit')
subdir('integration')
subdir('fuzz')
subdir('bench')

doctest_programs = {}
listing = []
foreach name, program : test_programs
  doctest_programs += {name: executable(name + '-tests', program['sources'], cpp_args: program.get('cpp_args', []),
    dependencies: [doctest_main, test_support, project_headers, program.get('dependencies', [])],
    override_options: quick_build)}
  listing += ['--program=' + name, program['sources']]
endforeach

# Each case is a test of its own. Meson configures again when one of these sources changes.
foreach line : run_command(find_program('support/runner/list-cases'), listing, check: true).stdout().strip().split('\n')
  fields = line.split('\t')
  program = test_programs[fields[0]]
  # These sleep for most of a minute, so they start first.
  waits = fields[1] == 'waiting'
  # Meson allows no colon in a name, and doctest splits a filter at commas.
  test(fields[2].replace(':', ''), doctest_programs[fields[0]],
    args: ['--case-sensitive', '--test-case=' + fields[2].replace('\\', '\\\\').replace(',', '\\,')],
    suite: [program.get('suite', fields[0])] + (waits ? ['waiting'] : []),
    priority: waits ? 100 : program.get('priority', 0),
    depends: [supervise, program.get('runs', [])],
    timeout: program.get('timeout', 300))
endforeach

checked = []
foreach name, built : doctest_programs
  checked += built
endforeach
test('meson runs every case of every test program', find_program('support/runner/check-cases'),
  args: [meson.project_build_root(), checked], suite: 'runner', depends: supervise, timeout: 120)

test_includes = include_directories('.')
doctest = dependency('doctest')
# Under /usr, where the distribution may keep the libraries of ibsim and ibacm.
system_libdirs = [get_option('libdir'), 'lib' / host_machine.cpu_family() + '-linux-gnu', 'lib64', 'lib']

# The doctest programs, by name. Each folder adds its own, and NAME is built as tests/NAME-tests.
#   sources        the files, with those of the cases named *_test.cpp
#   dependencies   beyond doctest and the support library
#   runs           the targets that the cases run or load
#   cpp_args, suite (default: the name), timeout (in seconds, for each case)
test_programs = {}

subdir('support')
subdir('unit')
subdir('integration')
subdir('fuzz')
subdir('bench')

foreach name, program : test_programs
  built = executable(name + '-tests', program['sources'], cpp_args: program.get('cpp_args', []),
    dependencies: [doctest_main, test_support, project_headers, program.get('dependencies', [])],
    override_options: quick_build)
  test(name, built, suite: program.get('suite', name), depends: program.get('runs', []),
    timeout: program.get('timeout', 300))
endforeach

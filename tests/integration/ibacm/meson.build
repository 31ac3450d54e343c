stock_provider = ''
foreach directory : system_libdirs
  candidate = '/usr' / directory / 'ibacm/libibacmp.so'
  if stock_provider == '' and import('fs').exists(candidate)
    stock_provider = candidate
  endif
endforeach
if not has_ibacm_provider or not rdmacm.found() or stock_provider == ''
  test('ibacm is installed', find_program('sh'), suite: 'ibacm', depends: supervise,
    args: ['-c', 'echo "SKIPPED: the build was set up without ibacm or librdmacm"; exit 77'])
  subdir_done()
endif

plain_c = {'c_args': no_sanitizer + ['-Wno-unused-parameter'], 'link_args': no_sanitizer}
ibacm_programs = fabric_programs + [
  ibacm_provider,
  shared_module('verbs-stub', 'programs/verbs_stub.c', dependencies: ibumad, kwargs: plain_c),
  executable('rdma-resolve', 'programs/rdma_resolve.c', dependencies: rdmacm, kwargs: plain_c),
]

ibacm_rig = declare_dependency(
  link_with: static_library('ibacm-rig', 'callers.cpp', 'daemon.cpp', 'namespaces.cpp',
    cpp_args: '-DSTOCK_PROVIDER="@0@"'.format(stock_provider),
    include_directories: project_includes, dependencies: test_support, override_options: quick_build),
  compile_args: '-DHAS_IBACM_RIG',
  include_directories: project_includes,
  dependencies: test_support)

test_programs += {'ibacm': {
  'sources': files(
    'faults_test.cpp',
    'files_test.cpp',
    'resolve_test.cpp',
  ),
  'dependencies': [ibacm_rig, json],
  'runs': [ibacm_programs],
}}

ibacm_bench = executable('ibacm-bench', 'bench.cpp', dependencies: ibacm_rig)
alias_target('ibacm-bench-programs', ibacm_bench, supervise, ibacm_programs)
test('the ibacm benchmark runs to its end', ibacm_bench, args: '16', suite: 'ibacm', depends: ibacm_programs, timeout: 120)

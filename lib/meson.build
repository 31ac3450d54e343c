# Code that runs inside other people's programs: errors are values there, and nothing is visible from outside.
client_args = ['-fno-exceptions', '-fno-plt', '-ffunction-sections', '-fdata-sections']
if not sanitized
  client_args += '-fno-rtti'
endif
client_options = {
  'cpp_args': client_args,
  'include_directories': project_includes,
  'gnu_symbol_visibility': 'inlineshidden',
  'pic': true,
}

common_sources = files(
  'base/bell.cpp',
  'base/lock.cpp',
  'base/log.cpp',
  'mad/framing.cpp',
  'mad/port_state.cpp',
  'mad/query_key.cpp',
  'mad/sa_mad.cpp',
  'table/policy.cpp',
)
common = declare_dependency(
  link_with: static_library('common', common_sources, kwargs: client_options),
  include_directories: project_includes,
  dependencies: [threads, dl])

fmt = dependency('fmt')
json = dependency('nlohmann_json')

subdir('agent/config')

# These tests run builds of their own, which no sanitizer of this one would see.
if not sanitized
  test_programs += {'packages': {
    'sources': files(
      '../ibacm/namespaces.cpp',
      'deb_test.cpp',
      'rpm_test.cpp',
      'source_test.cpp',
    ),
    'cpp_args': ['-DSACACHE_VERSION="@0@"'.format(meson.project_version())],
    'runs': api_programs,
    'timeout': 1200,
    'priority': 1,
  }}
endif

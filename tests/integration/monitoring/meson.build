test_programs += {'monitoring': {
  'sources': files('dashboard_test.cpp', 'health_test.cpp', 'prometheus.cpp'),
  'dependencies': [fake_fabric, json],
  'runs': fake_programs,
}}

# Its boot takes three minutes, so its cases are in the suite `slow`, which meson does not run.
if has_guest
  executable('systemd-tests', 'systemd_test.cpp', dependencies: guest_main, override_options: quick_build)
endif

agent_config = declare_dependency(
  link_with: static_library('agent-config', 'config.cpp', 'relay_settings.cpp', 'rules.cpp', 'section.cpp',
    'whole_file.cpp', 'words.cpp',
    dependencies: [common, fmt, dependency('tomlplusplus')],
    override_options: cold_code),
  dependencies: [common, fmt])

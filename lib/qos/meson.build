qos_library = static_library('qos',
  'policy_classes.cpp',
  'policy_file.cpp',
  'policy_tokens.cpp',
  dependencies: [mad, text])
qos = declare_dependency(link_with: qos_library, dependencies: [mad, text])

needs = [trigger_net]
trigger_enrol = declare_dependency(dependencies: needs, link_with: static_library('trigger_enrol',
  'enrol.c',
  'fingerprint.c',
  'http.c',
  'https.c',
  dependencies: needs, implicit_include_directories: false,
))

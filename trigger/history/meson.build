needs = [trigger_net]
trigger_history = declare_dependency(dependencies: needs, link_with: static_library('trigger_history',
  'header.c',
  'history.c',
  'last.c',
  'past.c',
  'record.c',
  dependencies: needs, implicit_include_directories: false,
))

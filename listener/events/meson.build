needs = [listener_sandbox, dependency('yaml-0.1')]
listener_events = declare_dependency(dependencies: needs, link_with: static_library('listener_events',
  'action.c',
  'cfengine.c',
  'document.c',
  'list.c',
  'puppet.c',
  'puppet_logs.c',
  dependencies: needs, implicit_include_directories: false,
))

needs = [common_base, libevent, dependency('threads')]
root_system = declare_dependency(dependencies: needs, link_with: static_library('root_system',
  'detach.c',
  'log.c',
  'process.c',
  'worker.c',
  dependencies: needs, implicit_include_directories: false,
))

needs = [common_protocol, libevent, dependency('zlib')]
trigger_process = declare_dependency(dependencies: needs, link_with: static_library('trigger_process',
  'background.c',
  'console.c',
  'signals.c',
  'spool.c',
  'stall.c',
  dependencies: needs, implicit_include_directories: false,
))

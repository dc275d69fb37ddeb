needs = [common_protocol, listener_sandbox, dependency('zlib')]
listener_log = declare_dependency(dependencies: needs, link_with: static_library('listener_log',
  'files.c',
  'search.c',
  'unpack.c',
  dependencies: needs, implicit_include_directories: false,
))

needs = [listener_sandbox, common_tls]
listener_front = declare_dependency(dependencies: needs, link_with: static_library('listener_front',
  'accept.c',
  'admission.c',
  'connection.c',
  'memory.c',
  dependencies: needs, implicit_include_directories: false,
))

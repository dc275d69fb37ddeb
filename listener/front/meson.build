needs = [listener_confined]
listener_front = declare_dependency(dependencies: needs, link_with: static_library('listener_front',
  'accept.c',
  'admission.c',
  'connection.c',
  'handover.c',
  dependencies: needs, implicit_include_directories: false,
))

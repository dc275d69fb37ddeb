needs = [listener_ipc]
listener_sandbox = declare_dependency(dependencies: needs, link_with: static_library('listener_sandbox',
  'sandbox.c',
  'seccomp.c',
  dependencies: needs, implicit_include_directories: false,
))

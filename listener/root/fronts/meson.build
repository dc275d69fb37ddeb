needs = [listener_ipc, root_config, root_system]
root_fronts = declare_dependency(dependencies: needs, link_with: static_library('root_fronts',
  'check.c',
  'child.c',
  'client.c',
  'control.c',
  'fronts.c',
  'push.c',
  'snapshot.c',
  'sockets.c',
  'standing.c',
  'uplink.c',
  dependencies: needs, implicit_include_directories: false,
))

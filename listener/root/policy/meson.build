needs = [common_config, listener_ipc]
root_policy = declare_dependency(dependencies: needs, link_with: static_library('root_policy',
  'acl_classic.c',
  'acl_judge.c',
  'acl_read.c',
  'action.c',
  'command.c',
  'names.c',
  'params.c',
  'policy.c',
  dependencies: needs, implicit_include_directories: false,
))

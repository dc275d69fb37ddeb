needs = [root_engine, root_fronts, root_keeper, root_store]
listener_ctl = declare_dependency(dependencies: needs, link_with: static_library('listener_ctl',
  'agent_check.c',
  'ask.c',
  'check.c',
  'local.c',
  dependencies: needs, implicit_include_directories: false,
))

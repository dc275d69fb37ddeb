needs = [root_engine, root_store]
root_keeper = declare_dependency(dependencies: needs, link_with: static_library('root_keeper',
  'capture.c',
  'events.c',
  'execution.c',
  'family.c',
  'hold_keeper.c',
  'keeper.c',
  'run_keeper.c',
  'spawn.c',
  'supervisor.c',
  dependencies: needs, implicit_include_directories: false,
))

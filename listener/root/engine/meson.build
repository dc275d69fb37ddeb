needs = [root_config, root_jobs, root_system]
root_engine = declare_dependency(dependencies: needs, link_with: static_library('root_engine',
  'agent.c',
  'locks.c',
  'probe.c',
  'verdict.c',
  dependencies: needs, implicit_include_directories: false,
))

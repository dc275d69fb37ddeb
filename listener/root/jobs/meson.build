needs = [root_policy]
root_jobs = declare_dependency(dependencies: needs, link_with: static_library('root_jobs',
  'hold.c',
  'job.c',
  'queue.c',
  'turn.c',
  dependencies: needs, implicit_include_directories: false,
))

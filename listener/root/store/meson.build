needs = [root_config, root_jobs, root_system]
root_store = declare_dependency(dependencies: needs, link_with: static_library('root_store',
  'audit.c',
  'job_file.c',
  'ledger.c',
  'places.c',
  'prune.c',
  'reader.c',
  'run_file.c',
  'writer.c',
  dependencies: needs, implicit_include_directories: false,
))

needs = [trigger_enrol, trigger_rollout]
trigger_cli = declare_dependency(dependencies: needs, link_with: static_library('trigger_cli',
  'config.c',
  'flags.c',
  'help.c',
  'options.c',
  'tool.c',
  dependencies: needs, implicit_include_directories: false,
))

needs = [trigger_cli, trigger_hold]
trigger_commands = declare_dependency(dependencies: needs, link_with: static_library('trigger_commands',
  'ask.c',
  'complete.c',
  'doctor.c',
  'hold.c',
  'local.c',
  'retry.c',
  'revisit.c',
  'run.c',
  'start.c',
  'table.c',
  dependencies: needs, implicit_include_directories: false,
))

needs = [trigger_rollout]
trigger_hold = declare_dependency(dependencies: needs, link_with: static_library('trigger_hold',
  'extend.c',
  'hold.c',
  'lease.c',
  'release.c',
  'supervise.c',
  'watchdog.c',
  dependencies: needs, implicit_include_directories: false,
))

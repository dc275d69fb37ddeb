needs = [trigger_history, trigger_output]
trigger_rollout = declare_dependency(dependencies: needs, link_with: static_library('trigger_rollout',
  'fanout.c',
  'pacing.c',
  'review.c',
  'rollout.c',
  'schedule.c',
  dependencies: needs, implicit_include_directories: false,
))

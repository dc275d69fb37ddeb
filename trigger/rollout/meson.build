needs = [trigger_history, trigger_output]
trigger_rollout = declare_dependency(dependencies: needs, link_with: static_library('trigger_rollout',
  'absent.c',
  'fanout.c',
  'hook.c',
  'pacing.c',
  'review.c',
  'rollout.c',
  'schedule.c',
  'steps.c',
  'terms.c',
  dependencies: needs, implicit_include_directories: false,
))

listener_sources = files(
  'accounts.c',
  'log.c',
)
subdir('front')
subdir('gateway')

listener = declare_dependency(
  link_with: static_library('listener', listener_sources, dependencies: common),
  dependencies: common,
)

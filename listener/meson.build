listener_sources = files(
  'accounts.c',
  'log.c',
)
subdir('front')
subdir('gateway')

listener = declare_dependency(
  link_with: static_library('listener', listener_sources,
    implicit_include_directories: false, dependencies: common),
  dependencies: common,
)

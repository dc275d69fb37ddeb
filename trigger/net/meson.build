needs = [common, trigger_process, trigger_targets, dependency('threads')]
trigger_net = declare_dependency(dependencies: needs, link_with: static_library('trigger_net',
  'answer.c',
  'connection.c',
  'exchange.c',
  'helper.c',
  'link.c',
  'net.c',
  'resolver.c',
  'session_cache.c',
  'throttle.c',
  'workers.c',
  dependencies: needs, implicit_include_directories: false,
))

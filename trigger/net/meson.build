trigger_sources += files(
  'cache.c',
  'call.c',
  'dial.c',
  'gate.c',
  'helper.c',
  'link.c',
  'net.c',
  'resolver.c',
  'socks.c',
  'workers.c',
)
trigger_libraries += dependency('threads')

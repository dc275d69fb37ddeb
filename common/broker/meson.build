needs = [common_net, common_tls]
common_broker = declare_dependency(dependencies: needs, link_with: static_library('common_broker',
  'client.c',
  'flow.c',
  'frame.c',
  'nats.c',
  'subject.c',
  'tunnel.c',
  dependencies: needs, implicit_include_directories: false,
))

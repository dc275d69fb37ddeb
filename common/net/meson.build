needs = [common_config, libevent, cc.find_library('resolv')]
common_net = declare_dependency(dependencies: needs, link_with: static_library('common_net',
  'dial.c',
  'http_connect.c',
  'lookup.c',
  'socks.c',
  dependencies: needs, implicit_include_directories: false,
))

needs = [common_base, dependency('inih')]
common_config = declare_dependency(dependencies: needs, link_with: static_library('common_config',
  'broker_settings.c',
  'ini.c',
  'proxy.c',
  'puppet.c',
  'puppet_conf.c',
  'settings.c',
  'tls_paths.c',
  dependencies: needs, implicit_include_directories: false,
))

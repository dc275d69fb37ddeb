needs = [root_policy]
root_config = declare_dependency(dependencies: needs, link_with: static_library('root_config',
  'accounts.c',
  'action_section.c',
  'advice.c',
  'config.c',
  'fronts_settings.c',
  'libexec.c',
  'ownership.c',
  'program.c',
  'watch.c',
  dependencies: needs, implicit_include_directories: false,
))

needs = [common_base, dependency('jansson'), cc.find_library('resolv')]
common_protocol = declare_dependency(dependencies: needs, link_with: static_library('common_protocol',
  'condition.c',
  'info.c',
  'jobid.c',
  'name.c',
  'outcome.c',
  'reply.c',
  'request.c',
  'result.c',
  'schema.c',
  'wire.c',
  dependencies: needs, implicit_include_directories: false,
))

needs = [listener_confined, common_broker]
listener_uplink = declare_dependency(dependencies: needs,
  link_with: static_library('listener_uplink',
    'names.c',
    'streams.c',
    dependencies: needs, implicit_include_directories: false,
  ),
)

needs = [listener_sandbox, common_tls]
listener_confined = declare_dependency(dependencies: needs,
  link_with: static_library('listener_confined',
    'confined.c',
    'memory.c',
    dependencies: needs, implicit_include_directories: false,
  ),
)

# A warden and a front pair up only if their version and all that defines their messages agree.
build_id = custom_target(output: 'build_id.h', capture: true,
  input: files('caller.h', 'limits.h', 'message.c', 'message.h', 'setup.h', 'uplink.h',
    '../../common/protocol/info.h', '../../common/protocol/request.c',
    '../../common/protocol/request.h'),
  command: [find_program('build_id.sh'), meson.project_version(), '@INPUT@'],
)

needs = [common_config, common_protocol, libevent]
listener_ipc = declare_dependency(dependencies: needs, sources: build_id,
  link_with: static_library('listener_ipc',
    'ipc.c',
    'message.c',
    dependencies: needs, implicit_include_directories: false,
  ),
)

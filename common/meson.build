libevent = dependency('libevent_core')

# Lowest layer first.
subdir('base')
subdir('config')
subdir('protocol')
subdir('net')
subdir('tls')
subdir('broker')

common = declare_dependency(dependencies: [common_broker, common_net, common_protocol, common_tls])

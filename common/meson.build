libevent = dependency('libevent_core')

# Lowest layer first.
subdir('base')
subdir('config')
subdir('protocol')
subdir('net')
subdir('tls')

common = declare_dependency(dependencies: [common_net, common_protocol, common_tls])

subdir('ipc')
subdir('sandbox')
subdir('confined')
subdir('front')
subdir('log')
subdir('events')
subdir('uplink')
foreach layer : ['system', 'policy', 'config', 'jobs', 'store', 'engine', 'keeper', 'fronts', 'serve']
  subdir('root' / layer)
endforeach
subdir('ctl')

listener = declare_dependency(dependencies: [listener_ctl, root_serve])
fork_guard = get_option('b_sanitize').contains('address') ? ['../tests/harness/fork_guard.c'] : []
roused = executable('roused', 'main.c', fork_guard, implicit_include_directories: false,
  dependencies: listener, install: true, install_dir: get_option('sbindir'))
# Built here, since a roused that is not installed looks for it in its own directory.
roused_front = executable('roused-front', 'front/main.c', implicit_include_directories: false,
  dependencies: listener_front, install: true, install_dir: get_option('libexecdir') / 'rouse')
executable('roused-log', 'log/main.c', implicit_include_directories: false,
  dependencies: listener_log, install: true, install_dir: get_option('libexecdir') / 'rouse')
executable('rouse-events', 'events/main.c', implicit_include_directories: false,
  dependencies: listener_events, install: true, install_dir: get_option('libexecdir') / 'rouse')
executable('roused-uplink', 'uplink/main.c', implicit_include_directories: false,
  dependencies: listener_uplink, install: true, install_dir: get_option('libexecdir') / 'rouse')

subdir('ipc')
subdir('sandbox')
subdir('front')

needs = [common_base, dependency('threads')]
root_system = declare_dependency(dependencies: needs, link_with: static_library('root_system',
  'root/system/log.c', 'root/system/worker.c',
  dependencies: needs, implicit_include_directories: false,
))
needs = [common_config, common_protocol]
root_config = declare_dependency(dependencies: needs, link_with: static_library('root_config',
  'root/config/accounts.c', 'root/config/fronts_settings.c', 'root/config/ownership.c',
  dependencies: needs, implicit_include_directories: false,
))
subdir('root/fronts')

listener_sources = files(
  'ctl/advice.c',
  'ctl/ask.c',
  'ctl/check.c',
  'ctl/local.c',
  'root/config/action.c',
  'root/config/config.c',
  'root/engine/agent.c',
  'root/engine/engine.c',
  'root/engine/locks.c',
  'root/keeper/capture.c',
  'root/keeper/child.c',
  'root/keeper/detach.c',
  'root/keeper/family.c',
  'root/keeper/fence.c',
  'root/keeper/keeper.c',
  'root/keeper/runner.c',
  'root/keeper/spawn.c',
  'root/policy/acl_classic.c',
  'root/policy/acl_judge.c',
  'root/policy/acl_read.c',
  'root/policy/command.c',
  'root/policy/names.c',
  'root/policy/params.c',
  'root/policy/policy.c',
  'root/serve/audit.c',
  'root/serve/call.c',
  'root/serve/chores.c',
  'root/serve/datagram.c',
  'root/serve/facts.c',
  'root/serve/follow.c',
  'root/serve/hold.c',
  'root/serve/ledger.c',
  'root/serve/lookup.c',
  'root/serve/metrics.c',
  'root/serve/queue.c',
  'root/serve/request.c',
  'root/serve/result.c',
  'root/serve/run.c',
  'root/serve/serve_crl.c',
  'root/serve/serve_holds.c',
  'root/serve/serve_info.c',
  'root/serve/serve_jobs.c',
  'root/serve/site_facts.c',
  'root/serve/turn.c',
  'root/serve/warden.c',
  'root/serve/watch.c',
  'root/store/job.c',
  'root/store/lines.c',
  'root/store/prune.c',
  'root/store/record.c',
  'root/store/store.c',
)

needs = [root_fronts]
listener = declare_dependency(
  link_with: static_library('listener', listener_sources,
    implicit_include_directories: false, dependencies: needs),
  dependencies: needs,
)

roused = executable('roused', 'main.c', implicit_include_directories: false,
  dependencies: listener, install: true, install_dir: get_option('sbindir'))
# Built here, since a roused that is not installed looks for it in its own directory.
roused_front = executable('roused-front', 'front/main.c', implicit_include_directories: false,
  dependencies: listener_front, install: true, install_dir: get_option('libexecdir') / 'rouse')

trigger_sources = files(
  'cli/commands.c',
  'cli/complete.c',
  'cli/flags.c',
  'cli/help.c',
  'cli/options.c',
  'commands/ask.c',
  'commands/extend.c',
  'commands/hold.c',
  'commands/kick.c',
  'commands/local.c',
  'commands/retry.c',
  'commands/revisit.c',
  'commands/start.c',
  'config.c',
  'console.c',
  'doctor.c',
  'hold/child.c',
  'hold/guard.c',
  'hold/lease.c',
  'job/pace.c',
  'job/past.c',
  'job/record.c',
  'job/records.c',
  'job/reply.c',
  'job/request.c',
  'job/result.c',
  'job/sweep.c',
  'job/talk.c',
  'job/tape.c',
  'report/groups.c',
  'report/lines.c',
  'report/machine.c',
  'report/progress.c',
  'report/report.c',
  'report/table.c',
  'report/views.c',
  'report/wording.c',
  'signals.c',
  'tool.c',
)
trigger_libraries = [common]
subdir('net')
subdir('targets')
trigger_libraries += trigger_targets

trigger = declare_dependency(
  link_with: static_library('trigger', trigger_sources,
    implicit_include_directories: false, dependencies: trigger_libraries),
  dependencies: trigger_libraries,
)

rouse = executable('rouse', 'main.c',
  implicit_include_directories: false, dependencies: trigger, install: true)
install_symlink('puppetrun', install_dir: get_option('bindir'), pointing_to: 'rouse')

bash_completions = get_option('datadir') / 'bash-completion/completions'
install_data('completion/rouse.bash', rename: 'rouse', install_dir: bash_completions)
install_symlink('puppetrun', install_dir: bash_completions, pointing_to: 'rouse')
install_data('completion/_rouse', install_dir: get_option('datadir') / 'zsh/site-functions')

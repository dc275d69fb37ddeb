# Lowest layer first.
subdir('process')
subdir('targets')
subdir('net')
subdir('enrol')
subdir('output')
subdir('history')
subdir('rollout')
subdir('hold')
subdir('cli')
subdir('commands')

trigger = trigger_commands

rouse = executable('rouse', 'main.c',
  implicit_include_directories: false, dependencies: trigger, install: true)
install_symlink('puppetrun', install_dir: get_option('bindir'), pointing_to: 'rouse')

bash_completions = get_option('datadir') / 'bash-completion/completions'
install_data('completion/rouse.bash', rename: 'rouse', install_dir: bash_completions)
install_symlink('puppetrun', install_dir: bash_completions, pointing_to: 'rouse')
install_data('completion/_rouse', install_dir: get_option('datadir') / 'zsh/site-functions')

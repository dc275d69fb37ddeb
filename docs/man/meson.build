# The man pages hold no text of their own: it comes from the programs' help and from docs/.
wanted = get_option('man').require(meson.can_run_host_binaries(),
  error_message: 'man pages are made by running the programs')
scdoc = find_program('scdoc', required: wanted, native: true)
python = find_program('python3', required: wanted, native: true)
if not scdoc.found() or not python.found()
  subdir_done()
endif

commands = {'rouse.1': [rouse, '__manual']}
foreach page, source : {
  'puppetrun.1': ['trigger Puppet runs with the command line of puppet kick', rouse, 'kick'],
  'rouse-ca.1': ['a small certificate authority for rouse', rouse_ca],
  'rouse-acl.5': ['who may do what on a node', files('../acl.md')],
  'rouse-actions.5': ['what a node can be asked to do', files('../actions.md')],
  'rouse-inventory.5': ['targets and inventories for rouse', files('../targets.md')],
  'rouse.conf.5': ['configuration of the admin host', files('../tool.md')],
  'roused.conf.5': ['configuration of a node', files('../configuration.md')],
  'roused.8': ['the listener that rouse calls on each node', roused],
}
  commands += {page: [python, files('to_scdoc.py'), meson.project_version(), page, source]}
endforeach

foreach page, command : commands
  custom_target(output: page, command: scdoc, feed: true, capture: true,
    input: custom_target(output: page + '.scd', command: command, capture: true),
    install: true, install_dir: get_option('mandir') / 'man' + page.split('.')[-1])
endforeach

datadir = prefix / get_option('datadir') / 'rouse'
unitdir = prefix / get_option('systemd_unit_dir')

foreach folder : ['actions', 'engines', 'inventory', 'puppet']
  install_subdir(folder, install_dir: datadir)
endforeach
install_data('service/roused.service', 'service/roused.socket', install_dir: unitdir)
install_data('service/roused.logrotate', 'service/rouse.xinetd', 'service/rouse.xml',
  install_dir: datadir / 'service')

# What a script cannot do safely. install.sh links to them from beside the stock actions.
helperdir = prefix / get_option('libexecdir') / 'rouse'
foreach name, source : {'tail-file': 'helpers/tail_file.c', 'probe-port': 'helpers/probe_port.c'}
  executable(name, source, implicit_include_directories: false, dependencies: common_base,
    install: true, install_dir: helperdir)
endforeach

meson.add_install_script('install.sh', meson.current_source_dir(), prefix / get_option('sbindir'),
  datadir, prefix / get_option('sysconfdir') / 'rouse',
  prefix / get_option('localstatedir') / 'log/rouse', unitdir, helperdir)

datadir = prefix / get_option('datadir') / 'rouse'
unitdir = prefix / get_option('systemd_unit_dir')

foreach folder : ['actions', 'engines', 'inventory', 'puppet']
  install_subdir(folder, install_dir: datadir)
endforeach
install_data('service/roused.service', 'service/roused.socket', install_dir: unitdir)
install_data('service/roused.logrotate', 'service/rouse.xinetd', install_dir: datadir / 'service')

meson.add_install_script('install.sh', meson.current_source_dir(), prefix / get_option('sbindir'),
  datadir, prefix / get_option('sysconfdir') / 'rouse',
  prefix / get_option('localstatedir') / 'log/rouse', unitdir)

project('rouse', 'c',
  version: '1.1.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')
prefix = get_option('prefix')

add_project_arguments(
  '-D_GNU_SOURCE',
  cc.get_supported_arguments(
    '-Wshadow', '-Wformat=2', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes',
    '-Wwrite-strings', '-Wundef', '-Wimplicit-fallthrough', '-Wno-format-truncation',
    '-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection',
    '-fno-plt', '-ffunction-sections', '-fdata-sections',
  ),
  language: 'c',
)
if get_option('optimization') not in ['0', 'plain'] and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack,--gc-sections', language: 'c')

build_settings = configuration_data()
build_settings.set_quoted('ROUSE_VERSION', meson.project_version())
build_settings.set_quoted('ROUSE_SYSCONFDIR', prefix / get_option('sysconfdir') / 'rouse')
build_settings.set_quoted('ROUSE_STATEDIR', prefix / get_option('localstatedir') / 'lib/rouse')
build_settings.set_quoted('ROUSE_DATADIR', prefix / get_option('datadir') / 'rouse')
build_settings.set_quoted('ROUSE_SBINDIR', prefix / get_option('sbindir'))
build_settings.set_quoted('ROUSE_LIBEXECDIR', prefix / get_option('libexecdir') / 'rouse')
configure_file(output: 'build_settings.h', configuration: build_settings)

top = include_directories('.')

subdir('common')
subdir('listener')
subdir('trigger')
subdir('certs')
subdir('conf')
subdir('docs/man')
subdir('tests')

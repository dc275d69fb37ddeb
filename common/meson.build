mbedtls_prefix = get_option('mbedtls_prefix')
mbedtls = []
if mbedtls_prefix == ''
  mbedtls_dirs = []
else
  mbedtls_dirs = [mbedtls_prefix / 'lib']
  mbedtls += declare_dependency(
    compile_args: ['-isystem', mbedtls_prefix / 'include'],
    link_args: '-Wl,-rpath,' + mbedtls_prefix / 'lib',
  )
endif
foreach name : ['mbedtls', 'mbedx509', 'mbedcrypto']
  mbedtls += cc.find_library(name, dirs: mbedtls_dirs)
endforeach

libraries = [mbedtls, dependency('libevent_core'), dependency('inih'), dependency('jansson')]

common_sources = files(
  'address.c',
  'alloc.c',
  'buffer.c',
  'clock.c',
  'error.c',
  'files.c',
  'ini.c',
  'jobid.c',
  'outcome.c',
  'puppet.c',
  'settings.c',
  'strlist.c',
  'text.c',
  'textfile.c',
  'tls/alert.c',
  'tls/certificate.c',
  'tls/channel.c',
  'tls/credentials.c',
  'tls/crl.c',
  'tls/der.c',
  'tls/endpoint.c',
  'tls/files.c',
  'tls/key.c',
  'tls/mbed.c',
  'tls/offer.c',
  'tls/passphrase.c',
  'tls/paths.c',
  'tls/pem.c',
  'tls/pkcs8.c',
  'tls/screen.c',
  'tls/sessions.c',
  'tls/stream.c',
  'tls/trust.c',
  'units.c',
  'wire.c',
  'words.c',
)

common = declare_dependency(
  link_with: static_library('common', common_sources,
    include_directories: top, implicit_include_directories: false, dependencies: libraries),
  include_directories: top,
  dependencies: libraries,
)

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

needs = [common_config, common_protocol, libevent, mbedtls]
common_tls = declare_dependency(dependencies: needs, link_with: static_library('common_tls',
  'alert.c',
  'certificate.c',
  'conn.c',
  'constraints.c',
  'credentials.c',
  'crl.c',
  'crl_push.c',
  'der.c',
  'encode.c',
  'files.c',
  'issuer.c',
  'key.c',
  'mbed.c',
  'mbed_ssl.c',
  'passphrase.c',
  'pem.c',
  'pkcs8.c',
  'precheck.c',
  'sessions.c',
  'stream.c',
  'trust.c',
  dependencies: needs, implicit_include_directories: false,
))

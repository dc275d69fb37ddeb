# A library, because the unit tests make their certificates with it.
encoder = declare_dependency(
  link_with: static_library('encoder', 'encode.c',
    implicit_include_directories: false, dependencies: common),
  dependencies: common,
)

rouse_ca = executable('rouse-ca',
  'issue.c',
  'main.c',
  'manage.c',
  'output.c',
  'store.c',
  implicit_include_directories: false,
  dependencies: encoder,
  install: true,
)

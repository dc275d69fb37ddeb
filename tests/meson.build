subdir('bench')

cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

subdir('unit')
subdir('fuzz')

executable('puppet_paths', 'harness/puppet_paths.c',
  implicit_include_directories: false, dependencies: common)

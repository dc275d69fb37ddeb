subdir('bench')

cmocka = dependency('cmocka', required: get_option('tests'))
if not cmocka.found()
  subdir_done()
endif

subdir('unit')
subdir('fuzz')

executable('puppet_paths', 'harness/puppet_paths.c',
  implicit_include_directories: false, dependencies: common)

executable('standings', 'harness/standings.c',
  implicit_include_directories: false, dependencies: root_fronts)

# Optimised for its tail call, and loaded ahead of any sanitizer.
shared_module('saboteur', 'harness/saboteur.c', name_prefix: '',
  dependencies: cc.find_library('dl'),
  override_options: ['b_sanitize=none', 'optimization=2'], implicit_include_directories: false)

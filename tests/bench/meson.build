executable('floor', 'floor.c', dependencies: common, implicit_include_directories: false)

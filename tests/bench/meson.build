executable('floor', 'floor.c', dependencies: common, implicit_include_directories: false)
executable('mark', 'mark.c', implicit_include_directories: false)
executable('delay', 'delay.c', dependencies: common_base, implicit_include_directories: false)

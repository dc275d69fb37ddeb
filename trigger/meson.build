trigger_sources = []
trigger_libraries = [common]
foreach folder : ['targets', 'net']
  if import('fs').exists(folder / 'meson.build')
    subdir(folder)
  endif
endforeach

trigger = common
if trigger_sources.length() > 0
  trigger = declare_dependency(
    link_with: static_library('trigger', trigger_sources,
      implicit_include_directories: false, dependencies: trigger_libraries),
    dependencies: trigger_libraries,
  )
endif

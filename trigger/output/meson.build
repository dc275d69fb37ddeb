needs = [trigger_net]
trigger_output = declare_dependency(dependencies: needs, link_with: static_library('trigger_output',
  'buckets.c',
  'lines.c',
  'machine.c',
  'progress.c',
  'report.c',
  'table.c',
  'timeline.c',
  'views.c',
  'wording.c',
  dependencies: needs, implicit_include_directories: false,
))

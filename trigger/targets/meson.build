trigger_sources += files(
  'host.c',
)

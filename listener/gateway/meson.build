listener_sources += files(
)

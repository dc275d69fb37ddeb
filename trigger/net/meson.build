trigger_sources += files()

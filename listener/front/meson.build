listener_sources += files(
  'conduit.c',
  'confine.c',
  'connection.c',
  'door.c',
  'filter.c',
  'frame.c',
  'front.c',
  'lobby.c',
  'memory.c',
)

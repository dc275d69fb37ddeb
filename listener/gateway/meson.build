listener_sources += files(
  'ask.c',
  'child.c',
  'client.c',
  'control.c',
  'fronts.c',
  'gateway.c',
  'offers.c',
  'plan.c',
  'relay.c',
  'sealed.c',
  'sockets.c',
  'trial.c',
)

unit_subject = trigger
unit_tests = [
  'fold',
  'inventory',
  'targets',
  'throttle',
  'helper',
  'socks',
  'schedule',
  'job',
]

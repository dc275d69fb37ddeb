unit_subject = trigger
unit_tests = [
  'fold',
  'formats',
  'inventory',
  'targets',
  'throttle',
  'helper',
  'schedule',
  'job',
]

unit_subject = trigger
unit_tests = [
  'changes',
  'fold',
  'formats',
  'inventory',
  'targets',
  'throttle',
  'helper',
  'schedule',
  'terms',
  'job',
]

unit_subject = trigger
unit_tests = [
  'fold',
  'inventory',
  'targets',
  'gate',
  'helper',
  'socks',
  'pace',
  'job',
]

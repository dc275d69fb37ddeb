unit_subject = listener
unit_tests = [
  'engine',
  'lobby',
]

unit_subject = listener
unit_tests = [
  'lobby',
]

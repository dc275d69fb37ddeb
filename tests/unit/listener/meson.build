unit_subject = listener
unit_tests = [
  'acl',
  'acl_model',
  'action',
  'engine',
  'family',
  'lobby',
]

unit_subject = [listener, listener_front]
unit_tests = [
  'acl',
  'acl_model',
  'action',
  'admission',
  'engine',
  'family',
  'queue_model',
]

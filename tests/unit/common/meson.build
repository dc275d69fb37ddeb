unit_subject = common
unit_tests = [
  'ini',
  'text',
  'values',
  'tls_stream',
]

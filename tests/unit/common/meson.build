unit_subject = [common, encoder]
unit_tests = [
  'ini',
  'text',
  'values',
  'tls_stream',
]

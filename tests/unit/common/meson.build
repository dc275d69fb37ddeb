unit_subject = [common, encoder]
unit_tests = [
  'tls_stream',
]

unit_subject = common
unit_tests = [
  'ini',
  'proxies',
  'text',
  'values',
  'tls_stream',
]

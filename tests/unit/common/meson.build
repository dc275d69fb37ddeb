unit_subject = common
unit_tests = [
  'broker',
  'ini',
  'proxies',
  'text',
  'values',
  'tls_stream',
]

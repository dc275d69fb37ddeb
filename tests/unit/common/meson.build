unit_subject = common
unit_tests = [
]

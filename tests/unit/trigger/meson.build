unit_subject = trigger
unit_tests = [
]

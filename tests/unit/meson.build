# Each folder lists its tests and the library they exercise.
foreach folder : ['common', 'listener', 'trigger']
  unit_tests = []
  subdir(folder)
  foreach name : unit_tests
    test(folder / name, executable(folder + '_' + name, folder / 'test_' + name + '.c',
      dependencies: [unit_subject, cmocka]), suite: 'unit', protocol: 'tap',
      env: {'CMOCKA_MESSAGE_OUTPUT': 'TAP'})
  endforeach
endforeach

# Each target, with the library that it exercises, has its inputs in corpus/.
fuzz_targets = {
  'acl': listener,
  'action_events': listener_events,
  'audit_log': listener_log,
  'certificate': common,
  'config': listener,
  'dispatch': listener,
  'enrol': trigger,
  'event_views': trigger,
  'frames': common,
  'inventory': trigger,
  'messages': root_fronts,
  'nats': common,
  'node_files': listener,
  'puppet_conf': common,
  'puppet_report': listener_events,
  'ranges': trigger,
  'replies': trigger,
  'requests': listener,
  'tool_files': trigger,
}

foreach name, subject : fuzz_targets
  sources = [name + '.c', 'fuzz.c']
  if get_option('libfuzzer')
    executable(name, sources, dependencies: subject, link_args: '-fsanitize=fuzzer')
  else
    test('fuzz' / name, executable(name, sources, 'replay.c', dependencies: subject),
      args: meson.current_source_dir() / 'corpus' / name, suite: 'unit')
  endif
endforeach

cmocka = dependency('cmocka')

# Each is test_NAME.c, and what it links.
units = {
  'batch': proto,
  'claim': [common, threads],
  'command': command_proto,
  'directory': [transport],
  'door': [transport],
  'executor': command_parts,
  'inventory': machine,
  'link': transport,
  'locality': machine,
  'placement': machine,
  'inputs': [inputs, libuv],
  'inputs_random': inputs,
  'inputs_table': inputs,
  'scale': scale_decisions,
  'script': command_proto,
  'spans': common,
  'store': store,
  'store_damage': store,
  'store_disk': store,
  'store_model': store,
  'visibility': machine,
}

foreach name, dependencies : units
  test(
    name,
    executable('test_' + name, 'test_@0@.c'.format(name), dependencies: [cmocka, dependencies], kwargs: internal),
    suite: 'unit',
    timeout: 300,
  )
endforeach

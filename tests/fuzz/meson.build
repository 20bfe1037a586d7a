# tests/fuzz/run sets a build up for these, with coverage in all of the product.
if cc.get_id() != 'clang'
  error('the option "fuzz" needs clang: run tests/fuzz/run')
endif

# Each is fuzz_NAME.c, and what it links.
fuzz_targets = {'broker': broker, 'client': client, 'frames': [], 'inputs': inputs}

fuzz_programs = [executable('seeds', 'seeds.c', dependencies: transport, kwargs: internal)]
foreach name, dependencies : fuzz_targets
  fuzz_programs += executable(
    'fuzz_' + name,
    'fuzz_@0@.c'.format(name),
    'rig.c',
    'script.c',
    dependencies: [dependencies, transport],
    link_args: [
      '-fsanitize=fuzzer',
      '-Wl,--wrap=connection_accept,--wrap=mappings_map,--wrap=memory_reachable',
    ],
    kwargs: internal,
  )
endforeach
alias_target('fuzzers', fuzz_programs)

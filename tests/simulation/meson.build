simulation = declare_dependency(
  dependencies: [cmocka, core],
  link_with: static_library(
    'simulation',
    'broker.c',
    'client.c',
    'executor.c',
    'invariants.c',
    'lanes.c',
    'room.c',
    'simulation.c',
    'timeline.c',
    'trace.c',
    'verdict.c',
    'worker.c',
    'workload.c',
    dependencies: [cmocka, core],
    kwargs: internal,
  ),
)

# The sanitizers are several times as slow.
if get_option('b_sanitize') == 'none'
  extent = ['-DSEEDS=6000', '-DMOST_PACKAGES=1000000']
else
  extent = ['-DSEEDS=1000', '-DMOST_PACKAGES=10000']
endif

# Each is test_NAME.c.
foreach name : ['blame', 'needs', 'quota', 'random', 'sharing', 'speed', 'streams']
  test(
    'simulation-' + name,
    executable(
      'test_' + name,
      'test_@0@.c'.format(name),
      c_args: extent,
      dependencies: simulation,
      kwargs: internal,
    ),
    suite: 'simulation',
    timeout: 600,
  )
endforeach

subdir('machine')
subdir('command')

worker = declare_dependency(
  include_directories: public_headers,
  dependencies: [transport, machine],
  link_with: static_library(
    'worker',
    'executor.c',
    'guest.c',
    'identity.c',
    'lane.c',
    'orphans.c',
    'output.c',
    'report.c',
    'stake.c',
    'worker.c',
    include_directories: public_headers,
    dependencies: [transport, machine],
    kwargs: internal,
  ),
)

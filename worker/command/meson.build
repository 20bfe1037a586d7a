# The parts that need no worker, and so have unit tests.
command_parts = declare_dependency(
  dependencies: [command_proto, transport, libcrypto],
  link_with: static_library(
    'command_parts',
    'binary.c',
    'den.c',
    'draft.c',
    'family.c',
    'folders.c',
    dependencies: [transport, libcrypto],
    kwargs: internal,
  ),
)

executable(
  'inspan-executor',
  'attempt.c',
  'capture.c',
  'child.c',
  'environment.c',
  'follow.c',
  'main.c',
  'stamps.c',
  'warden.c',
  dependencies: [client, command_parts, command_proto],
  install: true,
  kwargs: internal,
)

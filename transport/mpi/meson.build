island = declare_dependency(
  dependencies: transport,
  link_with: static_library(
    'island',
    'bell.c',
    'island.c',
    'peer.c',
    'pump.c',
    dependencies: [transport, mpi],
    kwargs: internal,
  ),
)

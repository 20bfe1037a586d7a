topology = declare_dependency(
  dependencies: [common, hwloc],
  link_with: static_library(
    'topology',
    'locality.c',
    'network.c',
    'plugins.c',
    dependencies: [common, hwloc],
    kwargs: internal,
  ),
)

# Apart, so that whoever starts a launcher need not link hwloc.
plugins = declare_dependency(
  link_with: static_library('plugins', 'plugins.c', dependencies: common, kwargs: internal),
)

topology = declare_dependency(
  dependencies: [common, hwloc, plugins],
  link_with: static_library(
    'topology',
    'locality.c',
    'network.c',
    dependencies: [common, hwloc],
    kwargs: internal,
  ),
)

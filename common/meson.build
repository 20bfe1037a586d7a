install_headers('include/inspan/error.h', subdir: 'inspan')

common = declare_dependency(
  include_directories: [root, include_directories('include')],
  link_with: static_library(
    'common',
    'alloc.c',
    'allocation.c',
    'blob.c',
    'claim.c',
    'clock.c',
    'error.c',
    'level.c',
    'log.c',
    'owner.c',
    'procstat.c',
    'settings.c',
    'smallfile.c',
    'spans.c',
    'spawn.c',
    'text.c',
    include_directories: [root, include_directories('include')],
    kwargs: internal,
  ),
)

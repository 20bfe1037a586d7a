core = declare_dependency(
  dependencies: [proto, m],
  link_with: static_library(
    'core',
    'allot.c',
    'blame.c',
    'faults.c',
    'feed.c',
    'fleet.c',
    'job.c',
    'pace.c',
    'quota.c',
    'scheduler.c',
    'share.c',
    'trust.c',
    dependencies: [proto, m],
    kwargs: internal,
  ),
)

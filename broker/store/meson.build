store_needs = [proto, libuv, threads, sqlite, dependency('libxxhash', version: '>=0.8')]

store = declare_dependency(
  dependencies: store_needs,
  link_with: static_library(
    'store',
    'clerk.c',
    'database.c',
    'folder.c',
    'format.c',
    'jobs.c',
    'mailbox.c',
    'opening.c',
    'operation.c',
    'payload.c',
    'rows.c',
    'store.c',
    'vfs.c',
    dependencies: store_needs,
    kwargs: internal,
  ),
)

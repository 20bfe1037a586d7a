inspand = executable(
  'inspand',
  'main.c',
  'options.c',
  dependencies: [broker, worker, island, popt],
  install: true,
  kwargs: internal,
)

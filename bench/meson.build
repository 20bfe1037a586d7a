# The one program here that needs more than an installed inspan; bench/run compiles the others.
executable(
  'fleet',
  'fleet/main.c',
  'fleet/stand_in.c',
  dependencies: worker,
  kwargs: internal,
)

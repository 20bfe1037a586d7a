subdir('store')
subdir('core')

broker_dependencies = [core, store, transport, jansson]
broker = declare_dependency(
  dependencies: broker_dependencies,
  link_with: static_library(
    'broker',
    'attached.c',
    'broker.c',
    'connection.c',
    'copies.c',
    'kept/keeper.c',
    'member.c',
    'order.c',
    'seat.c',
    'status.c',
    dependencies: broker_dependencies,
    kwargs: internal,
  ),
)

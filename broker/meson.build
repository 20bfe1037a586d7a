subdir('store')
subdir('core')

broker_dependencies = [core, store, transport, jansson]
broker = declare_dependency(
  dependencies: broker_dependencies,
  link_with: static_library(
    'broker',
    'annex.c',
    'attached.c',
    'broker.c',
    'connection.c',
    'copies.c',
    'kept/admission.c',
    'kept/courier.c',
    'kept/finder.c',
    'kept/gate.c',
    'kept/heir.c',
    'kept/kept.c',
    'kept/reader.c',
    'kept/request.c',
    'kept/runner.c',
    'kept/sameness.c',
    'kept/sitting.c',
    'kept/vault.c',
    'kept/writer.c',
    'member.c',
    'order.c',
    'relay.c',
    'seat.c',
    'status.c',
    dependencies: broker_dependencies,
    kwargs: internal,
  ),
)

transport = declare_dependency(
  dependencies: [proto, libuv, libssl, libcrypto],
  link_with: static_library(
    'transport',
    'address.c',
    'arena.c',
    'channel.c',
    'dial.c',
    'digest.c',
    'directory.c',
    'endpoint.c',
    'handshake.c',
    'hub.c',
    'link.c',
    'link_input.c',
    'listener.c',
    'loans.c',
    'mappings.c',
    'socket.c',
    'tls.c',
    'wire.c',
    dependencies: [proto, libuv, libssl, libcrypto],
    kwargs: internal,
  ),
)

subdir('mpi')

transport = declare_dependency(
  dependencies: [proto, libuv, libssl, libcrypto],
  link_with: static_library(
    'transport',
    'address.c',
    'channel.c',
    'dial.c',
    'directory.c',
    'endpoint.c',
    'handshake.c',
    'listener.c',
    'tls.c',
    'wire.c',
    dependencies: [proto, libuv, libssl, libcrypto],
    kwargs: internal,
  ),
)

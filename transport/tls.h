/* TLS 1.3 on a nonblocking socket, where each side proves that it has the cluster's key. No
 * certificate is offered or trusted. OpenSSL is not set up before the first tls_create. */
#pragma once

#include "transport/directory.h"

#include <sys/types.h>
#include <sys/uio.h>

struct ssl_st;

enum tls_role {
    TLS_CLIENT,
    TLS_SERVER,
};

enum tls_progress {
    TLS_DONE,
    TLS_WANTS_READ,
    TLS_WANTS_WRITE,
};

/* The descriptor stays the caller's. */
int tls_create(int fd, enum tls_role role, const uint8_t key[DIRECTORY_KEY_BYTES],
               struct ssl_st **tls, inspan_error *error);

/* Accepts NULL. */
void tls_destroy(struct ssl_st *tls);

/* Returns a tls_progress; INSPAN_ENOCLUSTER if the connection ended; or INSPAN_EDENIED. It reads
 * nothing past the handshake, so polling the descriptor finds the first data. */
int tls_handshake(struct ssl_st *tls, inspan_error *error);

/* These return as recv() and writev() do, and follow the rules of channel.h. */
ssize_t tls_read(struct ssl_st *tls, void *data, size_t size);
ssize_t tls_write(struct ssl_st *tls, const struct iovec *parts, int count);

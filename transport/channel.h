/* A connected, authenticated, nonblocking byte stream: a Unix socket, or TLS over TCP. */
#pragma once

#include <inspan/error.h>

#include <sys/types.h>
#include <sys/uio.h>

struct ssl_st;

struct channel {
    int fd;
    struct ssl_st *tls; /* NULL on a Unix socket */
};

/* Both return the number of bytes moved; 0 if the descriptor is not ready; or a negative code,
 * which for the end of the stream is INSPAN_ENOCLUSTER. Neither raises SIGPIPE.
 *
 * A read of fewer bytes than asked for leaves nothing buffered, so polling the descriptor is
 * enough. After a short write, the next must start with the bytes that were not taken; they may
 * have moved. */
ssize_t channel_read(struct channel *channel, void *data, size_t size, inspan_error *error);
ssize_t channel_write(struct channel *channel, const struct iovec *parts, int count,
                      inspan_error *error);

void channel_close(struct channel *channel);

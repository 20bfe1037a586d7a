#include "transport/channel.h"

#include "common/error.h"
#include "common/util.h"
#include "transport/tls.h"

#include <errno.h>
#include <limits.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* Turns the result of a call like recv() into that of a channel. */
static ssize_t outcome(ssize_t moved, inspan_error *error)
{
    if (moved >= 0)
        return moved;
    if (errno == EAGAIN || errno == EINTR)
        return 0;
    if (errno == ENOMEM || errno == ENOBUFS)
        return error_no_memory(error);
    return error_set(error, INSPAN_ENOCLUSTER, "the connection was lost: %s", strerror(errno));
}

ssize_t channel_read(struct channel *channel, void *data, size_t size, inspan_error *error)
{
    if (size == 0)
        return 0;
    const ssize_t got =
        channel->tls ? tls_read(channel->tls, data, size) : recv(channel->fd, data, size, 0);
    if (got == 0)
        return error_set(error, INSPAN_ENOCLUSTER, "the other end closed the connection");
    return outcome(got, error);
}

ssize_t channel_write(struct channel *channel, const struct iovec *parts, int count,
                      inspan_error *error)
{
    if (channel->tls)
        return outcome(tls_write(channel->tls, parts, count), error);
    const struct msghdr message = {.msg_iov = (struct iovec *)parts,
                                   .msg_iovlen = (size_t)MIN(count, IOV_MAX)};
    return outcome(sendmsg(channel->fd, &message, MSG_NOSIGNAL), error);
}

void channel_close(struct channel *channel)
{
    tls_destroy(channel->tls);
    if (channel->fd >= 0)
        close(channel->fd);
    *channel = (struct channel){.fd = -1};
}

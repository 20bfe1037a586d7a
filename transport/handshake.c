#include "transport/handshake.h"

#include "common/error.h"
#include "transport/endpoint.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct handshake {
    struct handshakes *set;
    struct list node;
    uv_poll_t poll;
    struct channel channel; /* gets its TLS at the first event, so silence costs no set-up */
    uint64_t began_ms;
};

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

/* The descriptor is free for another handle as soon as this returns. */
static struct channel finish(struct handshake *handshake)
{
    list_remove(&handshake->node);
    handshake->set->count--;
    uv_close((uv_handle_t *)&handshake->poll, on_closed);
    return handshake->channel;
}

static int socket_failure(int fd, inspan_error *error)
{
    int number = 0;
    socklen_t size = sizeof number;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &number, &size);
    return error_set(error, INSPAN_ENOCLUSTER, "%s", strerror(number ? number : ECONNRESET));
}

/* After a failure of the socket, an alert that came before it may still say why. */
static int step(struct handshake *handshake, bool failed, inspan_error *error)
{
    struct channel *channel = &handshake->channel;
    const struct handshakes *set = handshake->set;
    int progress = 0;
    if (!channel->tls && !failed)
        progress = tls_create(channel->fd, set->role, set->key, &channel->tls, error);
    if (channel->tls)
        progress = tls_handshake(channel->tls, error);
    return failed && progress >= 0 ? socket_failure(channel->fd, error) : progress;
}

static void on_ready(uv_poll_t *poll, int status, int events)
{
    struct handshake *handshake = poll->data;
    inspan_error error;
    const int progress = step(handshake, status < 0, &error);
    if (progress == TLS_WANTS_READ || progress == TLS_WANTS_WRITE) {
        uv_poll_start(poll, progress == TLS_WANTS_READ ? UV_READABLE : UV_WRITABLE, on_ready);
        return;
    }
    const struct handshakes *set = handshake->set;
    struct channel channel = finish(handshake);
    if (progress != TLS_DONE)
        channel_close(&channel);
    set->callback(set->user, channel, progress == TLS_DONE ? NULL : &error);
}

void handshakes_init(struct handshakes *set, uv_loop_t *loop, enum tls_role role,
                     handshake_cb callback, void *user)
{
    *set = (struct handshakes){.loop = loop, .role = role, .callback = callback, .user = user};
    list_init(&set->pending);
}

int handshakes_add(struct handshakes *set, int fd, inspan_error *error)
{
    struct handshake *handshake = calloc(1, sizeof *handshake);
    const int status = handshake ? uv_poll_init(set->loop, &handshake->poll, fd) : UV_ENOMEM;
    if (status != 0) {
        free(handshake);
        close(fd);
        return error_set(error, INSPAN_ESYSTEM, "cannot watch a socket: %s", uv_strerror(status));
    }
    endpoint_tune_tcp(fd);
    handshake->set = set;
    handshake->channel.fd = fd;
    handshake->began_ms = uv_now(set->loop);
    handshake->poll.data = handshake;
    list_add(&set->pending, &handshake->node);
    set->count++;
    uv_poll_start(&handshake->poll, set->role == TLS_CLIENT ? UV_WRITABLE : UV_READABLE, on_ready);
    return 0;
}

static struct handshake *oldest(const struct handshakes *set)
{
    return CONTAINER_OF(set->pending.next, struct handshake, node);
}

uint64_t handshakes_oldest_ms(const struct handshakes *set)
{
    return oldest(set)->began_ms;
}

void handshakes_drop_oldest(struct handshakes *set)
{
    struct channel channel = finish(oldest(set));
    channel_close(&channel);
}

void handshakes_fini(struct handshakes *set)
{
    while (set->count > 0)
        handshakes_drop_oldest(set);
    explicit_bzero(set->key, sizeof set->key);
}

/* Carries a link over a channel. It polls the descriptor itself, because libuv's streams raise
 * SIGPIPE and could not read straight into shared memory through TLS. */
#include "transport/carrier.h"

#include "common/error.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

/* Reads in a row before other links get their turn. */
#define READS_PER_TURN 16
#define PARTING_MS 1000

struct socket_link {
    struct link link;
    struct channel channel;
    uv_poll_t poll;
    uv_timer_t parting;
    pid_t opener;
    int events;
    bool write_failed;
};

static struct socket_link *socket_of(struct link *link)
{
    return CONTAINER_OF(link, struct socket_link, link);
}

/* Returns whether there may be more. */
static bool read_once(struct socket_link *socket)
{
    struct link *link = &socket->link;
    const bool direct = link->wanted >= sizeof link->hub->scratch / 4;
    const size_t size = direct ? link->wanted : sizeof link->hub->scratch;
    inspan_error error;
    const ssize_t got =
        channel_read(&socket->channel, direct ? link->target : link->hub->scratch, size, &error);
    if (got < 0)
        link_fail(link, &error);
    else if (direct)
        link_filled(link, (size_t)got);
    else
        link_feed(link, link->hub->scratch, (size_t)got);
    return !link->closed && (size_t)got == size;
}

static void socket_drain(struct link *link)
{
    while (read_once(socket_of(link)))
        ;
}

static void on_poll(uv_poll_t *poll, int status, int events);
static void hang_up(struct socket_link *socket);
static void part(struct socket_link *socket);

static void watch(struct socket_link *socket, int events)
{
    if (events != socket->events)
        uv_poll_start(&socket->poll, events, on_poll);
    socket->events = events;
}

/* A failed write does not end the link: the peer's last words are still to be read, and the end of
 * the stream follows them. */
static void socket_flush(struct link *link)
{
    struct socket_link *socket = socket_of(link);
    while (link->backlog > 0) {
        struct iovec parts[64];
        const int count = link_gather(link, parts, COUNT_OF(parts));
        const ssize_t written =
            socket->write_failed ? -1 : channel_write(&socket->channel, parts, count, NULL);
        if (written == 0)
            break;
        if (written < 0 && !socket->write_failed) {
            socket->write_failed = true;
            shutdown(socket->channel.fd, SHUT_RD);
        }
        link_advance(link, written < 0 ? link->backlog : (size_t)written);
    }
    watch(socket, link->backlog ? UV_READABLE | UV_WRITABLE : UV_READABLE);
}

static void on_poll(uv_poll_t *poll, int status, int events)
{
    struct socket_link *socket = poll->data;
    if (socket->link.parting) {
        (status < 0 ? hang_up : part)(socket);
        return;
    }
    if (status < 0) {
        socket_drain(&socket->link);
        link_fail(&socket->link, &(inspan_error){INSPAN_ENOCLUSTER, "the connection was reset"});
        return;
    }
    if (events & UV_WRITABLE)
        socket_flush(&socket->link);
    /* TLS may hold bytes that the descriptor no longer shows, until a read comes up short. */
    for (int turn = 0; events & UV_READABLE && read_once(socket); turn++)
        if (turn == READS_PER_TURN && !socket->channel.tls)
            break;
}

static void on_closed(uv_handle_t *handle)
{
    struct socket_link *socket = handle->data;
    if (socket->link.parting) {
        socket->link.parting = false;
        uv_close((uv_handle_t *)&socket->parting, on_closed);
        return;
    }
    link_advance(&socket->link, socket->link.backlog);
    link_input_reset(&socket->link);
    free(socket);
}

static void hang_up(struct socket_link *socket)
{
    if (uv_is_closing((uv_handle_t *)&socket->poll))
        return;
    uv_close((uv_handle_t *)&socket->poll, on_closed);
    if (socket->opener == getpid()) /* a forked child may hold a copy */
        shutdown(socket->channel.fd, SHUT_RDWR);
    channel_close(&socket->channel);
}

/* Closing with bytes unread would reset the connection, and take the last frames with it. */
static void part(struct socket_link *socket)
{
    char unwanted[4 * KIB];
    socket_flush(&socket->link);
    if (channel_read(&socket->channel, unwanted, sizeof unwanted, NULL) < 0)
        hang_up(socket);
}

static void on_parting_overdue(uv_timer_t *timer)
{
    hang_up(timer->data);
}

static void socket_close(struct link *link)
{
    struct socket_link *socket = socket_of(link);
    if (!link->parting) {
        hang_up(socket);
        return;
    }
    uv_timer_init(socket->poll.loop, &socket->parting);
    socket->parting.data = socket;
    uv_timer_start(&socket->parting, on_parting_overdue, PARTING_MS, 0);
    socket_flush(link);
}

int link_open(struct hub *hub, struct channel channel, struct link **link, inspan_error *error)
{
    static const struct carrier carrier = {socket_flush, socket_drain, socket_close};
    struct socket_link *socket = calloc(1, sizeof *socket);
    if (!socket || !link_init(&socket->link, hub, &carrier, !channel.tls) ||
        uv_poll_init(hub->loop, &socket->poll, channel.fd) != 0) {
        loans_close(socket ? socket->link.loans : NULL);
        free(socket);
        channel_close(&channel);
        return error_no_memory(error);
    }
    socket->channel = channel;
    socket->opener = getpid();
    socket->poll.data = socket;
    watch(socket, UV_READABLE);
    *link = &socket->link;
    return 0;
}

int link_open_pair(struct hub *hub, struct link **link, int *other_fd, inspan_error *error)
{
    int fds[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, fds) != 0)
        return error_system(error, "cannot make a socket pair");
    const int code = link_open(hub, (struct channel){.fd = fds[0]}, link, error);
    if (code == 0)
        *other_fd = fds[1];
    else
        close(fds[1]);
    return code;
}

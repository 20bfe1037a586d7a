#include "transport/dial.h"

#include "common/claim.h"
#include "common/error.h"
#include "proto/limits.h"
#include "transport/endpoint.h"
#include "transport/handshake.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BACKLOG_RETRY_MS 10

struct dial {
    uv_timer_t timer;
    struct handshakes attempts;
    struct address address;
    char directory[PATH_MAX];
    unsigned retries;
    inspan_error reason; /* the most telling failure so far */
    dial_cb callback;
    void *user;
};

static void on_closed(uv_handle_t *handle)
{
    free(handle->data);
}

void dial_cancel(struct dial *dial)
{
    if (!dial || uv_is_closing((uv_handle_t *)&dial->timer))
        return;
    handshakes_fini(&dial->attempts);
    uv_close((uv_handle_t *)&dial->timer, on_closed);
}

static void finish(struct dial *dial, struct channel channel, const inspan_error *error)
{
    dial_cancel(dial);
    dial->callback(dial->user, channel, error);
}

static void fail(struct dial *dial, inspan_error *error)
{
    if (error->code != INSPAN_EDENIED)
        error->code = INSPAN_ENOCLUSTER;
    finish(dial, (struct channel){.fd = -1}, error);
}

static void note(struct dial *dial, int code, const char *reason)
{
    if (dial->reason.code != INSPAN_EDENIED)
        error_set(&dial->reason, code, "%s", reason);
}

/* A dead broker's port may have gone to another cluster, which has another key. */
static void give_up(struct dial *dial)
{
    inspan_error error;
    error_set(&error, dial->reason.code, "cannot reach the broker of %s (pid %d on %s): %s",
              dial->directory, dial->address.pid, dial->address.host, dial->reason.message);
    if (error.code == INSPAN_EDENIED && !claim_is_live(dial->directory, "broker"))
        error.code = INSPAN_ENOCLUSTER;
    fail(dial, &error);
}

static void on_attempt_ended(void *user, struct channel channel, const inspan_error *error)
{
    struct dial *dial = user;
    if (!error) {
        finish(dial, channel, NULL);
        return;
    }
    note(dial, error->code, error->message);
    if (dial->attempts.count == 0)
        give_up(dial);
}

static void on_deadline(uv_timer_t *timer)
{
    note(timer->data, INSPAN_ENOCLUSTER, "it does not answer");
    give_up(timer->data);
}

/* A socket that is connected or connecting; or -1, with errno. */
static int connect_to(const struct sockaddr *address, socklen_t size)
{
    const int fd = endpoint_open(address->sa_family);
    if (fd < 0 || connect(fd, address, size) == 0 || errno == EINPROGRESS)
        return fd;
    const int number = errno;
    close(fd);
    errno = number;
    return -1;
}

static void try_ip(struct dial *dial, const char *ip)
{
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    int fd = -1;
    errno = EDESTADDRREQ;
    if (uv_ip4_addr(ip, dial->address.port, &v4) == 0)
        fd = connect_to((struct sockaddr *)&v4, sizeof v4);
    else if (uv_ip6_addr(ip, dial->address.port, &v6) == 0)
        fd = connect_to((struct sockaddr *)&v6, sizeof v6);
    if (fd < 0)
        note(dial, INSPAN_ENOCLUSTER, strerror(errno));
    else
        handshakes_add(&dial->attempts, fd, &dial->reason);
}

static void try_tcp(struct dial *dial)
{
    if (dial->address.port != 0 &&
        directory_key(dial->directory, false, dial->attempts.key, &dial->reason) == 0)
        for (unsigned i = 0; i < dial->address.ip_count; i++)
            try_ip(dial, dial->address.ips[i]);
    if (dial->attempts.count == 0)
        give_up(dial);
    else
        uv_timer_start(&dial->timer, on_deadline, LIMIT_AUTHENTICATE_MS, 0);
}

/* Anybody can take a dead broker's name; that is still no broker, so that a new one can start. */
static void on_try_unix(uv_timer_t *timer)
{
    struct dial *dial = timer->data;
    struct sockaddr_un name;
    const socklen_t size = endpoint_name(&name, dial->address.socket);
    const int fd = connect_to((struct sockaddr *)&name, size);
    if (fd >= 0 && endpoint_peer_is_us(fd)) {
        endpoint_tune_unix(fd);
        finish(dial, (struct channel){.fd = fd}, NULL);
    } else if (fd >= 0) {
        close(fd);
        note(dial, INSPAN_ENOCLUSTER, "another user has its socket");
        try_tcp(dial);
    } else if (errno == EAGAIN) { /* a full backlog cannot be polled for */
        const bool late = ++dial->retries > LIMIT_AUTHENTICATE_MS / BACKLOG_RETRY_MS;
        uv_timer_start(timer, late ? on_deadline : on_try_unix, BACKLOG_RETRY_MS, 0);
    } else {
        note(dial, INSPAN_ENOCLUSTER,
             errno == ECONNREFUSED ? "it has ended, or takes clients of its own host only"
                                   : strerror(errno));
        try_tcp(dial);
    }
}

static void on_start(uv_timer_t *timer)
{
    struct dial *dial = timer->data;
    inspan_error error;
    if (directory_read_address(dial->directory, &dial->address, &error) != 0)
        fail(dial, &error);
    else
        on_try_unix(timer);
}

int dial_start(uv_loop_t *loop, const char *directory, dial_cb callback, void *user,
               struct dial **dial, inspan_error *error)
{
    struct dial *made = calloc(1, sizeof *made);
    if (!made)
        return error_no_memory(error);
    snprintf(made->directory, sizeof made->directory, "%s", directory);
    made->callback = callback;
    made->user = user;
    handshakes_init(&made->attempts, loop, TLS_CLIENT, on_attempt_ended, made);
    uv_timer_init(loop, &made->timer);
    made->timer.data = made;
    uv_timer_start(&made->timer, on_start, 0, 0);
    *dial = made;
    return 0;
}

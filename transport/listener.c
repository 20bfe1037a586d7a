/* A stranger is a TCP connection that has yet to prove the key. When there are too many, or no
 * descriptors, the oldest goes: the owner's handshake is short, so it is never the oldest for long.
 * Refusals are not logged, since anybody could then fill the disk. */
#include "transport/listener.h"

#include "common/error.h"
#include "common/log.h"
#include "common/settings.h"
#include "proto/limits.h"
#include "transport/endpoint.h"
#include "transport/handshake.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <unistd.h>

#define ACCEPTS_PER_TURN 16
#define REST_MS 100

struct door {
    struct listener *listener;
    int fd; /* -1 unless `poll` is open */
    uv_poll_t poll;
};

struct listener {
    struct listener_options options;
    struct door local, remote;
    struct handshakes strangers;
    uv_timer_t expiry; /* of the oldest stranger */
    uv_timer_t rest;   /* the doors are not watched while it runs */
    unsigned open_handles;
    bool warned;
    bool closing;
};

static void on_expiry(uv_timer_t *timer)
{
    struct listener *listener = timer->data;
    while (listener->strangers.count > 0) {
        const uint64_t age_ms = uv_now(timer->loop) - handshakes_oldest_ms(&listener->strangers);
        if (age_ms < LIMIT_AUTHENTICATE_MS) {
            uv_timer_start(timer, on_expiry, LIMIT_AUTHENTICATE_MS - age_ms, 0);
            return;
        }
        handshakes_drop_oldest(&listener->strangers);
    }
}

static void on_handshake_ended(void *user, struct channel channel, const inspan_error *error)
{
    const struct listener *listener = user;
    if (!error)
        listener->options.on_channel(listener->options.user, channel);
}

/* Under a low limit on open files, strangers must leave most of them to the broker. */
static rlim_t most_strangers(void)
{
    struct rlimit files = {.rlim_cur = RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    return MIN(LIMIT_STRANGERS, files.rlim_cur / 4 + 1);
}

static void admit_remote(struct listener *listener, int fd)
{
    if (listener->strangers.count >= most_strangers())
        handshakes_drop_oldest(&listener->strangers);
    handshakes_add(&listener->strangers, fd, NULL);
    on_expiry(&listener->expiry);
}

static void admit_local(const struct listener *listener, int fd)
{
    if (!endpoint_peer_is_us(fd)) {
        close(fd);
        return;
    }
    endpoint_tune_unix(fd);
    listener->options.on_channel(listener->options.user, (struct channel){.fd = fd});
}

static void on_knock(uv_poll_t *poll, int status, int events);

static void watch(struct door *door)
{
    if (door->fd >= 0)
        uv_poll_start(&door->poll, UV_READABLE, on_knock);
}

static void on_rested(uv_timer_t *timer)
{
    struct listener *listener = timer->data;
    watch(&listener->local);
    watch(&listener->remote);
}

/* The connection stays in the backlog, so the door would be reported ready without end. */
static void make_room(struct door *door)
{
    struct listener *listener = door->listener;
    if (listener->strangers.count > 0) {
        handshakes_drop_oldest(&listener->strangers);
        return;
    }
    if (!listener->warned) {
        inspan_error error;
        error_system(&error, "clients are waiting to connect");
        log_warning("%s", error.message);
        listener->warned = true;
    }
    uv_poll_stop(&door->poll);
    uv_timer_start(&listener->rest, on_rested, REST_MS, 0);
}

static void on_knock(uv_poll_t *poll, int status, int events)
{
    struct door *door = CONTAINER_OF(poll, struct door, poll);
    struct listener *listener = door->listener;
    for (int i = 0; i < ACCEPTS_PER_TURN && !listener->closing; i++) {
        const int fd = accept4(door->fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd < 0) {
            /* A shortage is reported also if nobody waits, which is certain only at first. */
            if (i == 0 && errno != EAGAIN && errno != ECONNABORTED && errno != EINTR)
                make_room(door);
            return;
        }
        if (door == &listener->local)
            admit_local(listener, fd);
        else
            admit_remote(listener, fd);
    }
}

static int open_door(struct door *door, const struct sockaddr *address, socklen_t size,
                     inspan_error *error)
{
    struct listener *listener = door->listener;
    const int fd = endpoint_open(address->sa_family);
    if (fd >= 0 && address->sa_family == AF_INET6)
        setsockopt(fd, IPPROTO_IPV6, IPV6_V6ONLY, &(int){0}, sizeof(int));
    if (fd >= 0 && address->sa_family != AF_UNIX) /* the last broker's connections linger */
        setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
    if (fd < 0 || bind(fd, address, size) != 0 || listen(fd, LIMIT_CONNECTIONS) != 0 ||
        uv_poll_init(listener->strangers.loop, &door->poll, fd) != 0) {
        const int code = error_system(error, "cannot listen for clients");
        if (fd >= 0)
            close(fd);
        return code;
    }
    door->fd = fd;
    door->poll.data = listener;
    listener->open_handles++;
    watch(door);
    return 0;
}

/* The name is random so that nobody can take it first. */
static int open_local(struct listener *listener, struct address *address, inspan_error *error)
{
    uint64_t random[2];
    if (getentropy(random, sizeof random) != 0)
        return error_system(error, "cannot name the broker's socket");
    snprintf(address->socket, sizeof address->socket, "inspan-%016" PRIx64 "%016" PRIx64, random[0],
             random[1]);
    struct sockaddr_un name;
    const socklen_t size = endpoint_name(&name, address->socket);
    return open_door(&listener->local, (struct sockaddr *)&name, size, error);
}

static void add_ip(struct address *address, const uv_interface_address_t *interface)
{
    const struct sockaddr_in6 *v6 = &interface->address.address6;
    if (interface->is_internal || address->ip_count == ADDRESS_MAX_IPS)
        return;
    if (v6->sin6_family == AF_INET)
        uv_ip4_name(&interface->address.address4, address->ips[address->ip_count++],
                    sizeof *address->ips);
    else if (!IN6_IS_ADDR_LINKLOCAL(&v6->sin6_addr))
        uv_ip6_name(v6, address->ips[address->ip_count++], sizeof *address->ips);
}

/* Loopback is the last resort: to a client elsewhere it means that client's own host. */
static void advertise(struct address *address, bool with_v6)
{
    uv_interface_address_t *interfaces;
    int count;
    if (uv_interface_addresses(&interfaces, &count) == 0) {
        for (int i = 0; i < count; i++)
            if (interfaces[i].address.address4.sin_family == AF_INET)
                add_ip(address, &interfaces[i]);
        for (int i = 0; with_v6 && i < count; i++)
            if (interfaces[i].address.address6.sin6_family == AF_INET6)
                add_ip(address, &interfaces[i]);
        uv_free_interface_addresses(interfaces, count);
    }
    if (address->ip_count == 0)
        snprintf(address->ips[address->ip_count++], sizeof *address->ips, "127.0.0.1");
}

/* What the TCP door binds to. */
union place {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/* Takes the first free port of the range, which may be just 0. */
static int open_port(struct door *door, union place place, const char *ports,
                     struct address *address, inspan_error *error)
{
    const bool v6 = place.any.sa_family == AF_INET6;
    in_port_t *port = v6 ? &place.v6.sin6_port : &place.v4.sin_port;
    socklen_t size = v6 ? sizeof place.v6 : sizeof place.v4;
    unsigned next = 0, last = 0;
    if (ports)
        settings_parse_ports(ports, &next, &last);
    inspan_error cause = {INSPAN_ESYSTEM};
    for (int code = cause.code; code; code = open_door(door, &place.any, size, &cause)) {
        if (next > last)
            return error_set(error, code, "%s%s%s", cause.message, ports ? "; ports = " : "",
                             ports ? ports : "");
        *port = htons((uint16_t)next++);
    }
    if (getsockname(door->fd, &place.any, &size) != 0)
        return error_system(error, "cannot find the broker's port");
    address->port = ntohs(*port);
    return 0;
}

static int open_everywhere(struct door *door, const char *ports, struct address *address,
                           inspan_error *error)
{
    const bool with_v6 =
        open_port(door, (union place){.v6.sin6_family = AF_INET6}, ports, address, NULL) == 0;
    advertise(address, with_v6);
    return with_v6
               ? 0
               : open_port(door, (union place){.v4.sin_family = AF_INET}, ports, address, error);
}

/* An interface's IPv4 address comes before its others. */
static int open_on_interface(struct door *door, const char *name, const char *ports,
                             struct address *address, inspan_error *error)
{
    uv_interface_address_t *interfaces;
    int count;
    union place place = {0};
    if (uv_interface_addresses(&interfaces, &count) == 0) {
        for (int i = 0; i < count && place.any.sa_family != AF_INET; i++)
            if (strcmp(interfaces[i].name, name) == 0 &&
                (interfaces[i].address.address4.sin_family == AF_INET ||
                 !IN6_IS_ADDR_LINKLOCAL(&interfaces[i].address.address6.sin6_addr)))
                place.v6 = interfaces[i].address.address6;
        uv_free_interface_addresses(interfaces, count);
    }
    if (place.any.sa_family == AF_UNSPEC)
        return error_set(error, INSPAN_EINVAL,
                         "cannot listen for clients: %s has no address on interface = %s",
                         address->host, name);
    char *ip = address->ips[address->ip_count++];
    if (place.any.sa_family == AF_INET)
        uv_ip4_name(&place.v4, ip, sizeof *address->ips);
    else
        uv_ip6_name(&place.v6, ip, sizeof *address->ips);
    return open_port(door, place, ports, address, error);
}

static int open_remote(struct door *door, struct address *address, inspan_error *error)
{
    struct settings settings;
    int code = settings_read(&settings, error);
    const char *interface = settings.values[SETTING_INTERFACE];
    const char *ports = settings.values[SETTING_PORTS];
    if (!code)
        code = interface ? open_on_interface(door, interface, ports, address, error)
                         : open_everywhere(door, ports, address, error);
    settings_fini(&settings);
    return code;
}

int listener_open(uv_loop_t *loop, const struct listener_options *options,
                  struct listener **listener, struct address *address, inspan_error *error)
{
    struct listener *made = calloc(1, sizeof *made);
    if (!made)
        return error_no_memory(error);
    made->options = *options;
    made->local = made->remote = (struct door){.listener = made, .fd = -1};
    handshakes_init(&made->strangers, loop, TLS_SERVER, on_handshake_ended, made);
    uv_timer_init(loop, &made->expiry);
    uv_timer_init(loop, &made->rest);
    made->expiry.data = made->rest.data = made;
    made->open_handles = 2;

    struct address opened = {.pid = getpid()};
    gethostname(opened.host, sizeof opened.host);
    int code = directory_key(options->directory, true, made->strangers.key, error);
    if (!code)
        code = open_local(made, &opened, error);
    if (!code && options->tcp)
        code = open_remote(&made->remote, &opened, error);
    if (code) {
        listener_close(made);
        return code;
    }
    *listener = made;
    *address = opened;
    return 0;
}

static void on_closed(uv_handle_t *handle)
{
    struct listener *listener = handle->data;
    if (--listener->open_handles == 0)
        free(listener);
}

static void close_door(struct door *door)
{
    if (door->fd < 0)
        return;
    uv_close((uv_handle_t *)&door->poll, on_closed);
    close(door->fd);
}

void listener_close(struct listener *listener)
{
    if (!listener)
        return;
    listener->closing = true;
    handshakes_fini(&listener->strangers);
    close_door(&listener->local);
    close_door(&listener->remote);
    uv_close((uv_handle_t *)&listener->expiry, on_closed);
    uv_close((uv_handle_t *)&listener->rest, on_closed);
}

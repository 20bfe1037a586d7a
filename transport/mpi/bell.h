/* Wakes a sleeping rank with an empty datagram, since MPI has no descriptor to sleep on. A bell
 * carries no data and may be lost: polling still finds the message. */
#pragma once

#include <inspan/error.h>

#include <netinet/in.h>
#include <stdbool.h>
#include <sys/un.h>

#define BELL_MAX_IPS 8

/* How to ring a rank. It crosses MPI as plain bytes. */
struct bell_card {
    struct sockaddr_un local;
    socklen_t local_size;
    in_port_t port;
    uint32_t ip_count;
    in_addr_t ips[BELL_MAX_IPS], masks[BELL_MAX_IPS];
};

struct bell {
    int local_fd;
    int network_fd; /* -1 if all ranks share this host */
    struct bell_card card;
};

/* The way from this rank to one other. */
struct bell_pull {
    int fd;
    struct sockaddr_storage address;
    socklen_t size;
};

int bell_init(struct bell *bell, bool network, inspan_error *error);
void bell_fini(struct bell *bell);

struct bell_pull bell_find(const struct bell *bell, const struct bell_card *peer, bool local);
void bell_ring(const struct bell_pull *pull);

/* Discards the rings that are waiting on one of the descriptors. */
void bell_clear(int fd);

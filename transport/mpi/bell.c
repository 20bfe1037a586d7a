#include "transport/mpi/bell.h"

#include "common/error.h"
#include "common/util.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <uv.h>

/* Binds to an address of the kernel's choosing, which comes back in `address`. */
static int open_bound(void *address, socklen_t bind_size, socklen_t *size)
{
    const int family = ((struct sockaddr *)address)->sa_family;
    const int fd = socket(family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0 || (bind(fd, address, bind_size) == 0 && getsockname(fd, address, size) == 0))
        return fd;
    close(fd);
    return -1;
}

static void list_addresses(struct bell_card *card)
{
    uv_interface_address_t *interfaces;
    int count;
    if (uv_interface_addresses(&interfaces, &count) != 0)
        return;
    for (int i = 0; i < count && card->ip_count < BELL_MAX_IPS; i++) {
        if (interfaces[i].is_internal || interfaces[i].address.address4.sin_family != AF_INET)
            continue;
        card->ips[card->ip_count] = interfaces[i].address.address4.sin_addr.s_addr;
        card->masks[card->ip_count++] = interfaces[i].netmask.netmask4.sin_addr.s_addr;
    }
    uv_free_interface_addresses(interfaces, count);
}

int bell_init(struct bell *bell, bool network, inspan_error *error)
{
    *bell = (struct bell){.network_fd = -1, .card.local.sun_family = AF_UNIX};
    bell->card.local_size = sizeof bell->card.local;
    bell->local_fd = open_bound(&bell->card.local, sizeof(sa_family_t), &bell->card.local_size);
    if (bell->local_fd < 0)
        return error_system(error, "cannot open a Unix datagram socket");
    if (!network)
        return 0;
    struct sockaddr_in any = {.sin_family = AF_INET};
    bell->network_fd = open_bound(&any, sizeof any, &(socklen_t){sizeof any});
    if (bell->network_fd < 0)
        return error_system(error, "cannot open a UDP socket");
    bell->card.port = any.sin_port;
    list_addresses(&bell->card);
    return 0;
}

void bell_fini(struct bell *bell)
{
    if (bell->local_fd >= 0)
        close(bell->local_fd);
    if (bell->network_fd >= 0)
        close(bell->network_fd);
}

/* An address that this host has too, such as a container bridge's, does not lead to the peer. */
static int merit(const struct bell_card *own, in_addr_t ip)
{
    int best = 1;
    for (uint32_t i = 0; i < own->ip_count; i++) {
        if (own->ips[i] == ip)
            return 0;
        if (((own->ips[i] ^ ip) & own->masks[i]) == 0)
            best = 2;
    }
    return best;
}

struct bell_pull bell_find(const struct bell *bell, const struct bell_card *peer, bool local)
{
    struct bell_pull pull = {.fd = -1};
    if (local) {
        pull = (struct bell_pull){.fd = bell->local_fd, .size = peer->local_size};
        memcpy(&pull.address, &peer->local, sizeof peer->local);
        return pull;
    }
    int best = 0;
    for (uint32_t i = 0; i < peer->ip_count; i++) {
        const int found = merit(&bell->card, peer->ips[i]);
        if (found <= best)
            continue;
        best = found;
        const struct sockaddr_in address = {AF_INET, peer->port, {peer->ips[i]}};
        pull = (struct bell_pull){.fd = bell->network_fd, .size = sizeof address};
        memcpy(&pull.address, &address, sizeof address);
    }
    return pull;
}

void bell_ring(const struct bell_pull *pull)
{
    if (pull->fd >= 0)
        sendto(pull->fd, "", 0, MSG_NOSIGNAL, (const struct sockaddr *)&pull->address, pull->size);
}

void bell_clear(int fd)
{
    struct mmsghdr rings[16] = {0};
    recvmmsg(fd, rings, COUNT_OF(rings), 0, NULL);
}

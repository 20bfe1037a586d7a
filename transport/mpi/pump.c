/* Drives MPI from the event loop without spinning: it polls when a bell rings, and after naps that
 * grow while nothing happens. */
#include "transport/mpi/state.h"

#include "common/clock.h"
#include "common/error.h"

#include <sys/timerfd.h>
#include <unistd.h>

/* Over a network a bell can overtake its message. Within a host it cannot, so there the naps only
 * make up for a lost bell. */
#define NETWORK_NAP_NS (50 * US_NS)
#define LOCAL_NAP_NS (100 * MS_NS)
#define TRANSFER_NAP_NS MS_NS /* the longest while a transfer to a live peer is open */
#define LONGEST_NAP_NS SECOND_NS
#define MESSAGES_PER_TURN 256
#define FAREWELL_NS (500 * MS_NS)

/* An alarm that is due sooner stays: moving it costs more than waking for nothing. */
static void nap(struct island *island, uint64_t now_ns)
{
    const uint64_t alarm_ns = now_ns + island->nap_ns;
    if (island->alarm_ns && island->alarm_ns <= alarm_ns)
        return;
    island->alarm_ns = alarm_ns;
    const struct itimerspec when = {
        .it_value = {(time_t)(alarm_ns / SECOND_NS), (long)(alarm_ns % SECOND_NS)}};
    timerfd_settime(island->timer_fd, TFD_TIMER_ABSTIME, &when, NULL);
}

static void note_activity(struct island *island, bool expect_more)
{
    island->active_ns = clock_now_ns();
    island->nap_ns = expect_more ? NETWORK_NAP_NS : MIN(island->nap_ns, LOCAL_NAP_NS);
    nap(island, island->active_ns);
}

static void on_peer_active(struct peer *peer)
{
    if (peer_is_busy(peer))
        list_add(&peer->island->busy, &peer->busy);
    else
        list_remove(&peer->busy);
    note_activity(peer->island, !peer->link.local || peer_is_busy(peer));
}

/* A probe fails once a peer has died, under Open MPI 5; live peers' messages still come. */
static bool probe(struct island *island)
{
    int found = 0;
    MPI_Message message;
    MPI_Status status;
    MPI_Improbe(MPI_ANY_SOURCE, MPI_ANY_TAG, island->world, &found, &message, &status);
    if (!found || status.MPI_SOURCE < 0 || !island_has_peer(island, status.MPI_SOURCE))
        return false;
    struct peer *peer = &island->peers[status.MPI_SOURCE];
    peer_accept(peer, message, &status);
    peer_progress(peer);
    on_peer_active(peer);
    return true;
}

/* The first probe after a wake-up only makes progress, and the second finds the message. */
static void pump(struct island *island)
{
    int messages = 0;
    for (int misses = 0; misses < 2 && messages < MESSAGES_PER_TURN && island->hub;) {
        const bool found = probe(island);
        messages += found;
        misses = found ? 0 : misses + 1;
    }
    if (!island->hub)
        return;
    LIST_EACH (struct peer, peer, &island->busy, busy)
        if (peer_progress(peer))
            on_peer_active(peer);
    if (messages == MESSAGES_PER_TURN)
        note_activity(island, true);
}

static void on_bell(uv_poll_t *poll, int status, int events)
{
    struct island *island = poll->data;
    int fd;
    uv_fileno((uv_handle_t *)poll, &fd);
    bell_clear(fd);
    if (fd == island->bell.network_fd)
        note_activity(island, true);
    pump(island);
}

static void on_alarm(uv_poll_t *poll, int status, int events)
{
    struct island *island = poll->data;
    uint64_t expirations;
    if (read(island->timer_fd, &expirations, sizeof expirations) < 0)
        return;
    island->alarm_ns = 0;
    const uint64_t now_ns = clock_now_ns();
    const bool transferring = !list_empty(&island->busy) && now_ns - island->active_ns < SECOND_NS;
    island->nap_ns *= island->nap_ns < TRANSFER_NAP_NS ? 2 : 8;
    island->nap_ns = MIN(island->nap_ns, transferring ? TRANSFER_NAP_NS : LONGEST_NAP_NS);
    pump(island);
    nap(island, now_ns);
}

static void watch(struct island *island, int fd, uv_poll_cb callback)
{
    if (fd < 0)
        return;
    uv_poll_t *poll = &island->polls[island->poll_count++];
    uv_poll_init(island->hub->loop, poll, fd);
    poll->data = island;
    uv_poll_start(poll, UV_READABLE, callback);
}

int island_attach(struct island *island, struct hub *hub, inspan_error *error)
{
    if (island->size == 1)
        return 0;
    island->timer_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    if (island->timer_fd < 0)
        return error_system(error, "cannot make a timer");
    island->hub = hub;
    for (int rank = 0; rank < island->peer_count; rank++) {
        if (!island_has_peer(island, rank))
            continue;
        struct peer *peer = &island->peers[rank];
        peer->on_busy = on_peer_active;
        peer_init(peer, hub, peer->node == island->node_id);
    }
    watch(island, island->bell.local_fd, on_bell);
    watch(island, island->bell.network_fd, on_bell);
    watch(island, island->timer_fd, on_alarm);
    note_activity(island, true);
    return 0;
}

struct link *island_link(struct island *island, int rank)
{
    return &island->peers[rank].link;
}

static bool has_unsent(struct island *island)
{
    bool unsent = false;
    for (int rank = 0; rank < island->peer_count; rank++) {
        struct peer *peer = &island->peers[rank];
        if (island_has_peer(island, rank)) {
            link_flush(&peer->link);
            unsent |= peer->link.backlog > 0 || !list_empty(&peer->sends);
        }
    }
    return unsent;
}

void island_detach(struct island *island)
{
    if (!island->hub)
        return;
    for (int rank = 0; rank < island->peer_count; rank++)
        link_ignore(&island->peers[rank].link);
    const uint64_t deadline_ns = clock_now_ns() + FAREWELL_NS;
    while (has_unsent(island) && clock_now_ns() < deadline_ns) {
        pump(island);
        usleep(200);
    }
    for (int rank = 0; rank < island->peer_count; rank++)
        if (island_has_peer(island, rank))
            link_close(&island->peers[rank].link);
    for (int i = 0; i < island->poll_count; i++)
        uv_close((uv_handle_t *)&island->polls[i], NULL);
    island->hub = NULL;
}

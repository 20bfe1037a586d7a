/* What island.c (start-up and shutdown) and pump.c (the running island) share. */
#pragma once

#include "transport/mpi/island.h"
#include "transport/mpi/peer.h"

struct island {
    MPI_Comm world, node;
    int rank, size;
    int node_id, node_rank, node_size;
    struct bell bell;
    struct peer *peers; /* by rank: all on rank 0, elsewhere just rank 0 */
    int peer_count;

    struct hub *hub;
    struct list busy;
    uv_poll_t polls[3];
    int poll_count;
    int timer_fd;
    uint64_t nap_ns, alarm_ns, active_ns;
};

/* Whether `rank` is one that this rank has a link to. */
static inline bool island_has_peer(const struct island *island, int rank)
{
    return rank != island->rank && rank < island->peer_count;
}

/* Carries one link over MPI, as a stream of chunks.
 *
 * A chunk is below the eager limit of TCP, and only a few may be unacknowledged: Open MPI survives
 * a peer's death only if no large transfer is under way, and few sends to it are pending. The tag
 * of a message says how many chunks it acknowledges, so tags never run out. */
#pragma once

#include "transport/carrier.h"
#include "transport/mpi/bell.h"

#include <mpi.h>

struct peer {
    struct link link;
    MPI_Comm communicator;
    int rank, node;
    struct bell_pull bell;
    struct list sends, receives;
    int unacknowledged, owed;
    struct list busy; /* in the island's list while transfers are open */
    struct island *island;
    void (*on_busy)(struct peer *peer); /* something was sent */
};

void peer_init(struct peer *peer, struct hub *hub, bool local);

/* Takes over a message that a probe has matched. */
void peer_accept(struct peer *peer, MPI_Message message, const MPI_Status *status);

/* Moves open transfers along, and returns whether any ended. */
bool peer_progress(struct peer *peer);

bool peer_is_busy(const struct peer *peer);

/* After the last use of MPI. */
void peer_fini(struct peer *peer);

#include "transport/mpi/peer.h"

#include "common/alloc.h"

#include <stdlib.h>

#define CHUNK_BYTES (32 * KIB)
#define WINDOW_CHUNKS 32

struct transfer {
    struct list node;
    MPI_Request request;
    struct slice bytes; /* empty for a receive that goes straight to the link's target */
    MPI_Message message;
    int size;
    bool started;
};

static struct transfer *transfer_create(struct list *list)
{
    struct transfer *transfer = must_alloc(1, sizeof *transfer);
    list_add(list, &transfer->node);
    return transfer;
}

static void transfer_destroy(struct transfer *transfer)
{
    list_remove(&transfer->node);
    slice_release(&transfer->bytes);
    free(transfer);
}

/* An error means that the peer is dead. MPI may still hold the buffer, so it is never reused: the
 * transfer stays, and holds up all that follow it. */
static bool transfer_ended(struct transfer *transfer)
{
    int ended = 0;
    if (transfer->started && MPI_Test(&transfer->request, &ended, MPI_STATUS_IGNORE) != MPI_SUCCESS)
        transfer->started = false;
    return transfer->started && ended;
}

static void send_chunk(struct peer *peer, struct slice bytes)
{
    struct transfer *send = transfer_create(&peer->sends);
    send->bytes = bytes;
    send->started = MPI_Isend(bytes.data, (int)bytes.size, MPI_BYTE, peer->rank, peer->owed,
                              peer->communicator, &send->request) == MPI_SUCCESS;
    peer->owed = 0;
    if (transfer_ended(send))
        transfer_destroy(send);
}

static void peer_flush(struct link *link)
{
    struct peer *peer = CONTAINER_OF(link, struct peer, link);
    bool sent = false;
    for (; link->backlog > 0 && peer->unacknowledged < WINDOW_CHUNKS; sent = true) {
        send_chunk(peer, link_take(link, CHUNK_BYTES));
        peer->unacknowledged++;
    }
    if (peer->owed >= WINDOW_CHUNKS / 2) {
        send_chunk(peer, (struct slice){0});
        sent = true;
    }
    if (sent) {
        bell_ring(&peer->bell);
        peer->on_busy(peer);
    }
}

static void peer_close(struct link *link)
{
}

void peer_init(struct peer *peer, struct hub *hub, bool local)
{
    static const struct carrier carrier = {.flush = peer_flush, .close = peer_close};
    must(link_init(&peer->link, hub, &carrier, local) ? peer : NULL);
    list_init(&peer->sends);
    list_init(&peer->receives);
}

void peer_accept(struct peer *peer, MPI_Message message, const MPI_Status *status)
{
    struct transfer *receive = transfer_create(&peer->receives);
    receive->message = message;
    MPI_Get_count(status, MPI_BYTE, &receive->size);
    peer->unacknowledged -= status->MPI_TAG;
    if (status->MPI_TAG > 0 && peer->link.backlog > 0)
        hub_defer_flush(peer->link.hub, &peer->link.flush);
}

static void start_receive(struct peer *peer, struct transfer *receive)
{
    uint8_t *target = peer->link.target;
    if ((size_t)receive->size > peer->link.wanted || peer->link.closed) {
        receive->bytes = slice_alloc((size_t)receive->size);
        target = must(receive->bytes.data);
    }
    receive->started = MPI_Imrecv(target, receive->size, MPI_BYTE, &receive->message,
                                  &receive->request) == MPI_SUCCESS;
    receive->message = MPI_MESSAGE_NULL;
}

static bool progress_receives(struct peer *peer)
{
    bool ended = false;
    LIST_EACH (struct transfer, receive, &peer->receives, node) {
        if (receive->message != MPI_MESSAGE_NULL)
            start_receive(peer, receive);
        if (!transfer_ended(receive))
            break;
        ended = true;
        peer->owed += receive->size > 0;
        if (receive->bytes.blob)
            link_feed(&peer->link, receive->bytes.data, receive->bytes.size);
        else
            link_filled(&peer->link, (size_t)receive->size);
        transfer_destroy(receive);
    }
    if (peer->owed >= WINDOW_CHUNKS / 2 && !peer->link.closed)
        hub_defer_flush(peer->link.hub, &peer->link.flush);
    return ended;
}

static bool progress_sends(struct peer *peer)
{
    bool ended = false;
    LIST_EACH (struct transfer, send, &peer->sends, node) {
        if (!transfer_ended(send))
            break;
        ended = true;
        transfer_destroy(send);
    }
    if (ended)
        bell_ring(&peer->bell);
    return ended;
}

bool peer_progress(struct peer *peer)
{
    const bool received = progress_receives(peer);
    return progress_sends(peer) || received;
}

bool peer_is_busy(const struct peer *peer)
{
    return !list_empty(&peer->sends) || !list_empty(&peer->receives);
}

void peer_fini(struct peer *peer)
{
    if (!peer->link.hub)
        return;
    LIST_EACH (struct transfer, send, &peer->sends, node)
        transfer_destroy(send);
    LIST_EACH (struct transfer, receive, &peer->receives, node)
        transfer_destroy(receive);
    link_input_reset(&peer->link);
}

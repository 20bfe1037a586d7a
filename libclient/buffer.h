/* Writes packages or results end to end into blocks, and cuts them into batches without a copy.
 *
 * One thread, the owner, writes. If there is a `lock`, any thread that holds it may flush the items
 * that are committed, even while the owner is in the middle of the next one. */
#pragma once

#include "proto/batch.h"
#include "transport/hub.h"

#include <inspan.h>

#include <pthread.h>
#include <stdatomic.h>

struct inspan_buffer {
    uint8_t *next, *end; /* the room that is left */
    uint8_t *item;       /* where the open item starts */
    int failure;         /* of the open item */
    _Atomic uint32_t count;
    uint32_t *offsets; /* of the committed items, within the block */
    struct slice block;
    uint32_t flushed;
    uint64_t first; /* the index of the item at offsets[0] */

    struct hub *hub;
    pthread_mutex_t *lock; /* guards the hub; the owner does not hold it while it writes */
    void (*emit)(void *user, struct batch batch); /* takes the batch over */
    void *user;
};

int buffer_init(inspan_buffer *buffer, struct hub *hub, void (*emit)(void *, struct batch),
                void *user);
void buffer_fini(inspan_buffer *buffer);

static inline size_t buffer_item_size(const inspan_buffer *buffer)
{
    return (size_t)(buffer->next - buffer->item);
}

/* Ends the open item. Returns whether the owner must call buffer_send before the next. */
static inline bool buffer_commit(inspan_buffer *buffer)
{
    const uint32_t count = atomic_load_explicit(&buffer->count, memory_order_relaxed) + 1;
    buffer->offsets[count] = htole32((uint32_t)(buffer->next - buffer->block.data));
    buffer->item = buffer->next;
    atomic_store_explicit(&buffer->count, count, memory_order_release);
    return count == LIMIT_BATCH_COUNT;
}

static inline void buffer_discard(inspan_buffer *buffer)
{
    buffer->next = buffer->item;
    buffer->failure = 0;
}

/* The index of the open item. */
static inline uint64_t buffer_index(const inspan_buffer *buffer)
{
    return buffer->first + atomic_load_explicit(&buffer->count, memory_order_relaxed);
}

/* Emits the committed items that have not been emitted. */
void buffer_flush(inspan_buffer *buffer);

/* For the owner: the same, and makes room for as many again. */
void buffer_send(inspan_buffer *buffer);

/* Says why the open item failed; `what` is "package" or "result". */
int buffer_error(const inspan_buffer *buffer, const char *what, inspan_error *error);

#include "libclient/buffer.h"

#include "common/error.h"

#include <stdlib.h>

#define BLOCK_BYTES (256 * KIB)

_Static_assert(INSPAN_MAX_BYTES == LIMIT_ITEM_BYTES, "the public limit is the protocol's");

static void use_block(inspan_buffer *buffer, struct slice block, size_t carried)
{
    slice_release(&buffer->block);
    buffer->block = block;
    buffer->item = block.data;
    buffer->next = block.data + carried;
    buffer->end = block.data + block.size;
    buffer->offsets[0] = 0;
}

int buffer_init(inspan_buffer *buffer, struct hub *hub, void (*emit)(void *, struct batch),
                void *user)
{
    *buffer = (inspan_buffer){.hub = hub, .emit = emit, .user = user};
    buffer->offsets = malloc((LIMIT_BATCH_COUNT + 1) * sizeof *buffer->offsets);
    if (!buffer->offsets)
        return INSPAN_ENOMEM;
    use_block(buffer, slice_alloc(HUB_SHARE_BYTES), 0);
    return buffer->block.blob ? 0 : INSPAN_ENOMEM;
}

void buffer_fini(inspan_buffer *buffer)
{
    slice_release(&buffer->block);
    free(buffer->offsets);
    buffer->offsets = NULL;
}

static bool evenly_spaced(const uint32_t *offsets, uint32_t count)
{
    const uint32_t stride = le32toh(offsets[1]) - le32toh(offsets[0]);
    uint32_t odd = 0;
    for (size_t i = 1; i < count; i++)
        odd |= (le32toh(offsets[i + 1]) - le32toh(offsets[i])) ^ stride;
    return !odd;
}

/* Without memory for a table of offsets, items leave one by one. */
void buffer_flush(inspan_buffer *buffer)
{
    const uint32_t committed = atomic_load_explicit(&buffer->count, memory_order_acquire);
    while (buffer->flushed < committed) {
        const uint32_t *offsets = buffer->offsets + buffer->flushed;
        struct batch batch = {buffer->first + buffer->flushed, committed - buffer->flushed};
        if (!evenly_spaced(offsets, batch.count)) {
            batch.offsets = hub_alloc(buffer->hub, (batch.count + 1) * sizeof *offsets);
            if (batch.offsets.blob)
                memcpy(batch.offsets.data, offsets, batch.offsets.size);
            else
                batch.count = 1;
        }
        const size_t start = le32toh(offsets[0]);
        batch.data = slice_part(&buffer->block, start, le32toh(offsets[batch.count]) - start);
        buffer->flushed += batch.count;
        buffer->emit(buffer->user, batch);
    }
}

void buffer_send(inspan_buffer *buffer)
{
    buffer_flush(buffer);
    buffer->first += buffer->flushed;
    buffer->offsets[0] = buffer->offsets[buffer->flushed];
    buffer->flushed = 0;
    atomic_store_explicit(&buffer->count, 0, memory_order_relaxed);
}

/* A few items of this size fit, unless they are large; one that keeps growing is moved few times.
 */
static size_t block_size_for(size_t item_size)
{
    size_t size = BLOCK_BYTES;
    while (size < MAX(item_size, MIN(4 * item_size, MIB)))
        size *= 2;
    return size;
}

/* Sends what is committed, and moves the open item to a block with room for `more`. */
__attribute__((noinline)) static bool grow(inspan_buffer *buffer, size_t more)
{
    const size_t carried = buffer_item_size(buffer);
    if (more > LIMIT_ITEM_BYTES - carried) {
        buffer->failure = INSPAN_ELIMIT;
        return false;
    }
    if (buffer->lock)
        pthread_mutex_lock(buffer->lock);
    buffer_send(buffer);
    const struct slice block = hub_alloc(buffer->hub, block_size_for(carried + more));
    if (block.blob) {
        memcpy(block.data, buffer->item, carried);
        use_block(buffer, block, carried);
    } else {
        buffer->failure = INSPAN_ENOMEM;
    }
    if (buffer->lock)
        pthread_mutex_unlock(buffer->lock);
    return block.blob != NULL;
}

static inline uint8_t *reserve(inspan_buffer *buffer, size_t size)
{
    if (UNLIKELY(size > (size_t)(buffer->end - buffer->next)) && !grow(buffer, size))
        return NULL;
    buffer->next += size;
    return buffer->next - size;
}

void *inspan_reserve(inspan_buffer *buffer, size_t size)
{
    return reserve(buffer, size);
}

int inspan_append(inspan_buffer *buffer, const void *data, size_t size)
{
    uint8_t *room = reserve(buffer, size);
    if (UNLIKELY(!room))
        return buffer->failure;
    if (size)
        memcpy(room, data, size);
    return 0;
}

int buffer_error(const inspan_buffer *buffer, const char *what, inspan_error *error)
{
    const unsigned long long index = buffer_index(buffer);
    if (buffer->failure == INSPAN_ELIMIT)
        return error_set(error, INSPAN_ELIMIT, "%s %llu is larger than the limit of 1 GiB", what,
                         index);
    return error_set(error, buffer->failure, "out of memory for %s %llu", what, index);
}

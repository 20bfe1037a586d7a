/* A batch: packages or results with consecutive indices, end to end in one slice. Splitting one
 * copies nothing and takes constant time. */
#pragma once

#include "common/blob.h"
#include "proto/limits.h"

#include <endian.h>
#include <stdbool.h>
#include <string.h>

struct batch {
    uint64_t first;
    uint32_t count;
    struct slice data;
    /* Empty if all items have the same size. Otherwise count + 1 little-endian 32-bit offsets,
     * which say where each item starts and the last one ends, counted from any origin. */
    struct slice offsets;
};

static inline uint64_t batch_end(const struct batch *batch)
{
    return batch->first + batch->count;
}

/* What it counts for against a window. */
static inline uint64_t batch_weight(const struct batch *batch)
{
    return batch->data.size + (uint64_t)batch->count * ITEM_OVERHEAD_BYTES;
}

/* Where item `position` (0 to count) starts in `data`. Offsets may lie in memory that another
 * process can still write, so they are clamped when read and never trusted. */
static inline size_t batch_offset(const struct batch *batch, uint32_t position)
{
    if (!batch->offsets.size)
        return position ? batch->data.size / batch->count * position : 0;
    uint32_t origin, offset;
    memcpy(&origin, batch->offsets.data, sizeof origin);
    memcpy(&offset, batch->offsets.data + sizeof offset * position, sizeof offset);
    const size_t relative = le32toh(offset) - le32toh(origin);
    return MIN(relative, batch->data.size);
}

/* Reads a batch's items in order, without a division for each. */
struct batch_reader {
    const struct batch *batch;
    const uint8_t *data; /* never NULL */
    size_t stride, offset;
    uint32_t position;
};

static inline struct batch_reader batch_read(const struct batch *batch)
{
    return (struct batch_reader){
        .batch = batch,
        .data = batch->data.size ? batch->data.data : (const uint8_t *)"",
        .stride = batch->count ? batch->data.size / batch->count : 0,
    };
}

static inline const uint8_t *batch_next(struct batch_reader *reader, size_t *size)
{
    const size_t start = reader->offset;
    reader->position++;
    if (reader->batch->offsets.size) {
        const size_t end = batch_offset(reader->batch, reader->position);
        reader->offset = MAX(start, end);
    } else {
        reader->offset += reader->stride;
    }
    *size = reader->offset - start;
    return reader->data + start;
}

/* Whether the count, the size and the ends of the offsets agree. For batches from outside. */
bool batch_valid(const struct batch *batch);

/* A new reference to `count` items, of which the first has the index `first`. */
struct batch batch_part(const struct batch *batch, uint64_t first, uint32_t count);
struct batch batch_ref(const struct batch *batch);

/* Removes the first `count` items from `batch`, and returns them. */
struct batch batch_take(struct batch *batch, uint32_t count);

/* Copies batches that follow one another into one, on the heap. False if memory has run out. */
bool batch_join(const struct batch *batches, size_t count, struct batch *joined);

/* Whether two batches hold the same items; if not, `index` is the first that differs. They must
 * cover the same indices. */
bool batch_equal(const struct batch *a, const struct batch *b, uint64_t *index);

void batch_release(struct batch *batch);

#include "proto/batch.h"

#include <assert.h>

#define OFFSET_BYTES sizeof(uint32_t)

bool batch_valid(const struct batch *batch)
{
    if (batch->count == 0 || batch->count > LIMIT_BATCH_COUNT ||
        batch->first > UINT64_MAX - batch->count)
        return false;
    if (!batch->offsets.size)
        return batch->data.size % batch->count == 0;
    return batch->offsets.size == OFFSET_BYTES * (batch->count + 1) &&
           batch_offset(batch, batch->count) == batch->data.size;
}

struct batch batch_part(const struct batch *batch, uint64_t first, uint32_t count)
{
    assert(first >= batch->first && first + count <= batch_end(batch));
    const uint32_t position = (uint32_t)(first - batch->first);
    const size_t start = batch_offset(batch, position);
    const size_t end = batch_offset(batch, position + count);
    struct batch part = {.first = first, .count = count};
    part.data = slice_part(&batch->data, start, end > start ? end - start : 0);
    if (batch->offsets.size && count > 1)
        part.offsets =
            slice_part(&batch->offsets, OFFSET_BYTES * position, OFFSET_BYTES * (count + 1));
    return part;
}

struct batch batch_ref(const struct batch *batch)
{
    return (struct batch){batch->first, batch->count, slice_ref(&batch->data),
                          slice_ref(&batch->offsets)};
}

struct batch batch_take(struct batch *batch, uint32_t count)
{
    const struct batch front = batch_part(batch, batch->first, count);
    const struct batch rest = batch_part(batch, batch->first + count, batch->count - count);
    batch_release(batch);
    *batch = rest;
    return front;
}

static bool same_stride(const struct batch *a, const struct batch *b)
{
    return !a->offsets.size && !b->offsets.size &&
           a->data.size / a->count == b->data.size / b->count;
}

static void copy_into(struct batch *joined, const struct batch *batch, size_t start)
{
    if (batch->data.size)
        memcpy(joined->data.data + start, batch->data.data, batch->data.size);
    if (!joined->offsets.size)
        return;
    uint8_t *table = joined->offsets.data + OFFSET_BYTES * (batch->first - joined->first);
    for (uint32_t i = 0; i <= batch->count; i++) {
        const uint32_t offset = htole32((uint32_t)(start + batch_offset(batch, i)));
        memcpy(table + OFFSET_BYTES * i, &offset, OFFSET_BYTES);
    }
}

bool batch_join(const struct batch *batches, size_t count, struct batch *joined)
{
    struct batch all = {.first = batches[0].first};
    size_t size = 0;
    bool uniform = true;
    for (size_t i = 0; i < count; i++) {
        assert(batches[i].first == batch_end(&all));
        all.count += batches[i].count;
        size += batches[i].data.size;
        uniform = uniform && same_stride(&batches[0], &batches[i]);
    }
    all.data = slice_alloc(size);
    if (!uniform)
        all.offsets = slice_alloc(OFFSET_BYTES * (all.count + 1));
    if (!all.data.blob || (!uniform && !all.offsets.blob)) {
        batch_release(&all);
        return false;
    }
    for (size_t i = 0, start = 0; i < count; start += batches[i++].data.size)
        copy_into(&all, &batches[i], start);
    *joined = all;
    return true;
}

bool batch_equal(const struct batch *a, const struct batch *b, uint64_t *index)
{
    assert(a->first == b->first && a->count == b->count);
    struct batch_reader left = batch_read(a), right = batch_read(b);
    if (same_stride(a, b) && memcmp(left.data, right.data, a->data.size) == 0)
        return true;
    for (uint32_t i = 0; i < a->count; i++) {
        size_t left_size, right_size;
        const uint8_t *left_item = batch_next(&left, &left_size);
        const uint8_t *right_item = batch_next(&right, &right_size);
        if (left_size != right_size || memcmp(left_item, right_item, left_size) != 0) {
            *index = a->first + i;
            return false;
        }
    }
    return true;
}

void batch_release(struct batch *batch)
{
    slice_release(&batch->data);
    slice_release(&batch->offsets);
    batch->count = 0;
}

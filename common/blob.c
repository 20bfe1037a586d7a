#include "common/blob.h"

#include <assert.h>
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

struct heap_blob {
    struct blob blob;
    alignas(16) uint8_t bytes[];
};

static void heap_blob_destroy(struct blob *blob)
{
    free(blob);
}

struct slice slice_alloc(size_t size)
{
    struct heap_blob *heap = malloc(sizeof *heap + size);
    if (!heap)
        return (struct slice){0};
    heap->blob = (struct blob){heap->bytes, size, 1, NULL, heap_blob_destroy};
    return (struct slice){&heap->blob, heap->bytes, size};
}

struct slice slice_copy(const void *data, size_t size)
{
    const struct slice slice = slice_alloc(size);
    if (slice.blob && size)
        memcpy(slice.data, data, size);
    return slice;
}

struct slice slice_part(const struct slice *slice, size_t offset, size_t size)
{
    assert(offset <= slice->size && size <= slice->size - offset);
    if (size == 0)
        return (struct slice){0};
    slice->blob->references++;
    return (struct slice){slice->blob, slice->data + offset, size};
}

struct slice slice_ref(const struct slice *slice)
{
    return slice_part(slice, 0, slice->size);
}

void slice_release(struct slice *slice)
{
    if (slice->blob && --slice->blob->references == 0)
        slice->blob->destroy(slice->blob);
    *slice = (struct slice){0};
}

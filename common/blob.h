/* Reference-counted bytes, and slices of them. Counts are not atomic: all slices of a blob belong
 * to one thread at a time, though any thread may read the bytes while a slice is held for it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct block;

struct blob {
    uint8_t *data;
    size_t size;
    size_t references;
    struct block *block; /* the shared memory that it lies in, if any */
    void (*destroy)(struct blob *blob);
};

/* Owns one reference to its blob. A zeroed slice is empty. */
struct slice {
    struct blob *blob;
    uint8_t *data;
    size_t size;
};

/* Uninitialised heap bytes, aligned to 16. `blob` is NULL if memory has run out. */
struct slice slice_alloc(size_t size);
struct slice slice_copy(const void *data, size_t size);

/* A new reference to part, or all, of `slice`. */
struct slice slice_part(const struct slice *slice, size_t offset, size_t size);
struct slice slice_ref(const struct slice *slice);

/* Drops the reference and leaves the slice empty. */
void slice_release(struct slice *slice);

/* Shared memory between the processes of one host.
 *
 * Each process allocates from one sealed memfd of its own, and its peers open that through /proc
 * and map single blocks read-only. So nothing has a name that could be left behind, and a block
 * outlives its maker for as long as anybody holds it. Blocks and mappings are kept for reuse, since
 * fresh pages cost more than the copy that they save; a sweep gives back those that lie idle. */
#pragma once

#include "common/blob.h"
#include "common/list.h"
#include "proto/inspan.pb-c.h"

/* A mapped part of a memfd that this process has open. */
struct block {
    int fd;
    uint64_t inode, offset, size;
    uint8_t *base;
};

/* ---- This process's own memory ---- */

struct arena;

/* NULL if the system refuses; errno says why. */
struct arena *arena_create(void);

/* `blob` is NULL if the arena cannot grow. The slice is page-aligned. */
struct slice arena_alloc(struct arena *arena, size_t size);

/* Names the memfd itself, for an offer. */
Wire__Memory arena_describe(const struct arena *arena);

/* Gives back the pages of blocks that were free at the last sweep too. Returns whether a later
 * sweep could find more. */
bool arena_sweep(struct arena *arena);

/* Accepts NULL. It goes when its last slice does. */
void arena_close(struct arena *arena);

/* Where a peer finds a slice whose blob has a block. */
Wire__Memory memory_describe(const struct slice *slice);

/* ---- Other processes' memory ---- */

struct mappings;

struct mappings *mappings_create(void);

/* Whether that process still has that memfd open, and this one may open it. */
bool memory_reachable(const Wire__Memory *memory);

/* Whether that process has closed that memfd, or ended, or is not in this one's /proc. */
bool memory_is_gone(const Wire__Memory *memory);

/* Maps `size` bytes, after checking that they lie within the memfd. `blob` is NULL if that fails.
 * `on_release`, unless NULL, is called when the last reference goes. */
struct slice mappings_map(struct mappings *mappings, const Wire__Memory *memory, size_t size,
                          void (*on_release)(void *user, uint64_t tag), void *user, uint64_t tag);

/* As arena_sweep and arena_close. */
bool mappings_sweep(struct mappings *mappings);
void mappings_close(struct mappings *mappings);

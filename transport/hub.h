/* What the links of one event loop have in common: shared memory, a buffer to read into, and the
 * moment before the loop sleeps, when all that was sent is written out together. */
#pragma once

#include "transport/memory.h"

#include <inspan/error.h>

#include <uv.h>

/* Less than this is cheaper to copy through a socket than to lend. */
#define HUB_SHARE_BYTES (2 * KIB)

/* A call that is put off until the loop has handled all that is ready. */
struct chore {
    struct list node;
    void (*run)(struct chore *chore);
};

struct hub {
    uv_loop_t *loop;
    struct arena *arena;
    struct mappings *mappings;
    struct list chores, flushes;
    struct list lazy_chores;
    struct list sweep_chores;
    uv_prepare_t prepare;
    uv_idle_t wake;
    uv_timer_t lazy_timer, sweep_timer;
    int open_handles;
    bool closing;
    uint8_t scratch[64 * KIB];
};

/* It keeps the loop alive until it is closed. */
int hub_create(uv_loop_t *loop, struct hub **hub, inspan_error *error);

/* Close its links first. Accepts NULL. It is freed as the loop runs. */
void hub_close(struct hub *hub);

/* Memory that local peers can read without a copy, if it is large enough for that to pay. `blob` is
 * NULL if memory has run out. */
struct slice hub_alloc(struct hub *hub, size_t size);

/* Each runs the chore once, unless it is already due; list_remove(&chore->node) calls it off.
 * Before the loop sleeps; after those; within a few milliseconds; at the next sweep, or on close.
 */
void hub_defer(struct hub *hub, struct chore *chore);
void hub_defer_flush(struct hub *hub, struct chore *chore);
void hub_defer_lazily(struct hub *hub, struct chore *chore);
void hub_defer_to_sweep(struct hub *hub, struct chore *chore);

/* Runs now what is due before the loop sleeps. */
void hub_settle(struct hub *hub);

/* Sees to it that idle shared memory is given back. */
void hub_sweep_later(struct hub *hub);

/* The page that a worker shares with an executor, to see and to limit how far it gets in a batch.
 *
 * Each batch in the executor's hands has a slot: one atomic word, which holds how many packages the
 * executor has claimed and how many it may claim. So the worker can take back exactly those that
 * have not started, without the executor's help, and knows which one it died in. */
#pragma once

#include "common/util.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define CLAIM_SLOTS 2

/* Set in an executor's environment; it then has these descriptors. */
#define EXECUTOR_VARIABLE "INSPAN_EXECUTOR"
#define EXECUTOR_SOCKET_FD 3
#define EXECUTOR_CLAIMS_FD 4

struct claim_slot {
    alignas(64) _Atomic uint64_t word;
};

struct claims {
    struct claim_slot slots[CLAIM_SLOTS];
};

/* The executor's side: whether it may start the next package. */
static inline bool slot_claim(struct claim_slot *slot)
{
    const uint64_t word = atomic_fetch_add_explicit(&slot->word, 1, memory_order_relaxed);
    return (uint32_t)word < word >> 32;
}

static inline void slot_open(struct claim_slot *slot, uint32_t count)
{
    atomic_store(&slot->word, (uint64_t)count << 32);
}

/* Which package is being worked, counted from 1; 0 before the first and after the last. */
static inline uint32_t slot_working(struct claim_slot *slot)
{
    const uint64_t word = atomic_load(&slot->word);
    return (uint32_t)word <= word >> 32 ? (uint32_t)word : 0;
}

/* How many packages may still start. */
static inline uint32_t slot_unstarted(struct claim_slot *slot)
{
    const uint64_t word = atomic_load(&slot->word);
    return (uint32_t)((word >> 32) - MIN((uint32_t)word, word >> 32));
}

/* Lets no more packages start, beyond the first `kept`, and returns how many have or still may. */
static inline uint32_t slot_close(struct claim_slot *slot, uint32_t kept)
{
    uint64_t word = atomic_load(&slot->word);
    uint64_t started;
    do
        started = MIN(MAX((uint32_t)word, kept), word >> 32);
    while (!atomic_compare_exchange_weak(&slot->word, &word, started << 32 | (uint32_t)word));
    return (uint32_t)started;
}

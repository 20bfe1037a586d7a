/* The jobs that a worker knows: their shared data, and what their executors print. */
#include "worker/state.h"

#include "common/alloc.h"

#include <stdlib.h>

#define PRINT_WINDOW_BYTES MIB

/* The shared data of one domain: the node, or one NUMA node. */
struct copy {
    struct list node;
    uint32_t domain;
    struct slice data; /* empty while it is being fetched */
};

struct guest *guest_find(const struct worker_rank *worker, uint64_t handle)
{
    struct guest *guest;
    HASH_FIND(hh, worker->guests, &handle, sizeof handle, guest);
    return guest;
}

bool guest_create(struct worker_rank *worker, const Wire__Job *spec, const struct slice *shared)
{
    if (guest_find(worker, spec->handle) || spec->n_variants > LIMIT_VARIANTS)
        return false;
    struct guest *guest = must_alloc(1, sizeof *guest);
    guest->handle = spec->handle;
    guest->worker = worker;
    guest->spec = must(message_copy(&spec->base));
    guest->small_shared = slice_ref(shared);
    list_init(&guest->copies);
    HASH_ADD(hh, worker->guests, handle, sizeof guest->handle, guest);
    return true;
}

void guest_destroy(struct guest *guest)
{
    if (!guest)
        return;
    struct stake *stake, *next;
    HASH_ITER (hh, guest->worker->stakes, stake, next)
        if (stake->guest == guest)
            stake_destroy(stake);
    LIST_EACH (struct copy, copy, &guest->copies, node) {
        slice_release(&copy->data);
        free(copy);
    }
    HASH_DEL(guest->worker->guests, guest);
    slice_release(&guest->small_shared);
    message_free(guest->spec);
    free(guest);
}

static struct copy *copy_find(const struct guest *guest, uint32_t domain)
{
    LIST_EACH (struct copy, copy, &guest->copies, node)
        if (copy->domain == domain)
            return copy;
    return NULL;
}

static void fetch(const struct guest *guest, uint32_t domain, bool direct)
{
    link_send(guest->worker->link, FRAME(FETCH, fetch,
                                         MESSAGE(Fetch, fetch, .job = guest->handle,
                                                 .domain = domain, .direct = direct)));
}

const struct slice *guest_shared(struct guest *guest, const struct placement *placement)
{
    if (guest->small_shared.size == guest->spec->shared_size)
        return &guest->small_shared;
    const uint32_t domain = guest->spec->shared_per_numa ? 1 + placement_numa(placement) : 0;
    struct copy *copy = copy_find(guest, domain);
    if (!copy) {
        copy = must_alloc(1, sizeof *copy);
        copy->domain = domain;
        list_add(&guest->copies, &copy->node);
        fetch(guest, domain, false);
    }
    return copy->data.size ? &copy->data : NULL;
}

/* Other ranks map this copy without a loan, so it has an arena to itself: its pages are never used
 * again, whatever becomes of this rank. Without one, they ask the broker. */
static void hold(const struct guest *guest, struct copy *copy)
{
    struct arena *arena = arena_create();
    const struct slice own = arena ? arena_alloc(arena, copy->data.size) : (struct slice){0};
    arena_close(arena);
    Wire__Memory memory;
    if (own.blob) {
        if (copy->domain)
            placement_bind_memory(guest->worker->inventory, copy->domain - 1, own.data, own.size);
        memcpy(own.data, copy->data.data, own.size);
        slice_release(&copy->data);
        copy->data = own;
        memory = memory_describe(&own);
    }
    link_send(guest->worker->link,
              FRAME(SHARED, shared,
                    MESSAGE(Shared, shared, .job = guest->handle, .domain = copy->domain,
                            .memory = own.blob ? &memory : NULL)));
}

bool guest_on_shared(struct guest *guest, const Wire__Shared *shared, const struct slice *data)
{
    struct copy *copy = copy_find(guest, shared->domain);
    if (!copy || copy->data.size || (!shared->memory && data->size != guest->spec->shared_size))
        return false;
    struct hub *hub = guest->worker->hub;
    copy->data = shared->memory ? mappings_map(hub->mappings, shared->memory,
                                               guest->spec->shared_size, NULL, NULL, 0)
                                : slice_ref(data);
    hub_sweep_later(hub);
    if (!copy->data.size)
        fetch(guest, copy->domain, true);
    else if (shared->hold)
        hold(guest, copy);
    worker_update_stakes(guest->worker);
    return true;
}

void guest_pass_on(struct guest *guest, Wire__Printed printed)
{
    printed.job = guest->handle;
    guest->printed_bytes += printed.text.len;
    link_send(guest->worker->link, FRAME(PRINTED, printed, &printed));
}

void guest_print(struct guest *guest, const uint8_t *text, size_t size)
{
    guest_pass_on(guest, *MESSAGE(Printed, printed, .text = {size, (uint8_t *)text}));
}

bool guest_may_print(const struct guest *guest)
{
    return guest->printed_bytes < PRINT_WINDOW_BYTES;
}

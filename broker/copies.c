/* Where a job's shared data is held. On a node with several workers the first to ask gets it, holds
 * it and says where; the others wait for that, and map its copy. A NUMA node's copy is made from
 * any other on the node. */
#include "broker/order.h"

#include <stdlib.h>

struct copy {
    struct list node;
    const struct member *holder;
    uint32_t domain;
    Wire__Memory *memory; /* NULL until the holder has said */
};

struct waiting_fetch {
    struct list node;
    struct member *member;
    uint32_t domain;
};

static void send_shared(const struct order *order, const struct member *member, uint32_t domain,
                        Wire__Memory *memory, bool hold)
{
    Wire__Shared *shared = MESSAGE(Shared, shared, .job = order->handle, .domain = domain,
                                   .memory = memory, .hold = hold);
    link_send_slice(member->link, FRAME(SHARED, shared, shared),
                    memory ? &(struct slice){0} : &order->shared);
}

/* The domain's copy, or else any on that node. */
static const struct copy *nearest_copy(const struct order *order, uint32_t node, uint32_t domain)
{
    const struct copy *nearest = NULL;
    LIST_EACH (struct copy, copy, &order->copies, node)
        if (copy->holder->node == node && (!nearest || copy->domain == domain))
            nearest = copy;
    return nearest;
}

/* False if it has to wait. */
static bool answer(struct order *order, struct member *member, uint32_t domain)
{
    const struct copy *nearest = nearest_copy(order, member->node, domain);
    if (nearest && !nearest->memory)
        return false;
    const bool hold = !nearest || nearest->domain != domain;
    if (hold) {
        struct copy *copy = must_alloc(1, sizeof *copy);
        copy->holder = member;
        copy->domain = domain;
        list_add(&order->copies, &copy->node);
    }
    send_shared(order, member, domain, nearest ? nearest->memory : NULL, hold);
    return true;
}

static void answer_waiting(struct order *order)
{
    LIST_EACH (struct waiting_fetch, fetch, &order->fetches, node) {
        if (answer(order, fetch->member, fetch->domain)) {
            list_remove(&fetch->node);
            free(fetch);
        }
    }
}

static void copy_destroy(struct copy *copy)
{
    list_remove(&copy->node);
    message_free(copy->memory);
    free(copy);
}

static struct copy *awaited_copy(const struct order *order, const struct member *holder,
                                 uint32_t domain)
{
    LIST_EACH (struct copy, copy, &order->copies, node)
        if (copy->holder == holder && copy->domain == domain && !copy->memory)
            return copy;
    return NULL;
}

void copies_on_fetch(struct order *order, struct member *member, const Wire__Fetch *fetch)
{
    if (fetch->direct) {
        send_shared(order, member, fetch->domain, NULL, awaited_copy(order, member, fetch->domain));
    } else if (fetch->domain == 0 && (link_shares_memory(member->link) || !member->has_neighbour)) {
        send_shared(order, member, 0, NULL, false);
    } else if (!answer(order, member, fetch->domain)) {
        struct waiting_fetch *waiting = must_alloc(1, sizeof *waiting);
        waiting->member = member;
        waiting->domain = fetch->domain;
        list_add(&order->fetches, &waiting->node);
    }
}

void copies_on_held(struct order *order, struct member *member, const Wire__Shared *shared)
{
    struct copy *copy = awaited_copy(order, member, shared->domain);
    if (copy && shared->memory)
        copy->memory = must(message_copy(&shared->memory->base));
    else if (copy)
        copy_destroy(copy);
    answer_waiting(order);
}

void copies_forget(struct order *order, const struct member *member)
{
    LIST_EACH (struct waiting_fetch, fetch, &order->fetches, node) {
        if (!member || fetch->member == member) {
            list_remove(&fetch->node);
            free(fetch);
        }
    }
    LIST_EACH (struct copy, copy, &order->copies, node)
        if (!member || copy->holder == member)
            copy_destroy(copy);
    answer_waiting(order);
}

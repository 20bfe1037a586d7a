#include "proto/range.h"

#include <stdlib.h>

struct range *range_create(struct batch batch)
{
    struct range *range = calloc(1, sizeof *range);
    if (range)
        range->batch = batch;
    else
        batch_release(&batch);
    return range;
}

void range_destroy(struct range *range)
{
    if (!range)
        return;
    list_remove(&range->node);
    batch_release(&range->batch);
    free(range);
}

struct range *range_take(struct range *range, uint32_t count)
{
    if (count >= range->batch.count) {
        list_remove(&range->node);
        return range;
    }
    struct range *front = malloc(sizeof *front);
    if (front)
        *front = (struct range){.batch = batch_take(&range->batch, count),
                                .history = range->history,
                                .kind = range->kind,
                                .deadline_ns = range->deadline_ns};
    return front;
}

static uint64_t first_of(const struct list *node)
{
    return CONTAINER_OF(node, struct range, node)->batch.first;
}

/* The first node that starts past `index`, or the head. Work clusters at both ends of a list, so
 * this walks in from both. */
static struct list *place_after(const struct list *list, uint64_t index)
{
    struct list *front = list->next, *back = list->prev;
    for (;; front = front->next, back = back->prev) {
        if (front == list || first_of(front) > index)
            return front;
        if (first_of(back) <= index)
            return back->next;
    }
}

void ranges_insert(struct list *list, struct range *range)
{
    list_add(place_after(list, range->batch.first), &range->node);
}

struct range *ranges_find(const struct list *list, uint64_t index)
{
    struct range *range =
        list_object(list, place_after(list, index)->prev, offsetof(struct range, node));
    return range && index < batch_end(&range->batch) ? range : NULL;
}

struct range *range_cut(struct range *range, uint64_t index, uint64_t count)
{
    if (index > range->batch.first) {
        struct range *before = range_take(range, (uint32_t)(index - range->batch.first));
        if (!before)
            return NULL;
        list_add(&range->node, &before->node);
    }
    return range_take(range, (uint32_t)MIN(count, range->batch.count));
}

void ranges_clear(struct list *list)
{
    LIST_EACH (struct range, range, list, node)
        range_destroy(range);
}

#include "proto/range.h"

#include <search.h>
#include <stdlib.h>

/* A search that has walked this far leaves a signpost. */
#define SIGNPOST_STEPS 6

static int compare(const void *a, const void *b)
{
    const struct range *left = a, *right = b;
    return (left->batch.first > right->batch.first) - (left->batch.first < right->batch.first);
}

static void take_out(struct range *range)
{
    if (range->signposts)
        tdelete(range, &range->signposts->root, compare);
    range->signposts = NULL;
    list_remove(&range->node);
}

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
    take_out(range);
    batch_release(&range->batch);
    free(range);
}

struct range *range_take(struct range *range, uint32_t count)
{
    if (count >= range->batch.count) {
        take_out(range);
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

static struct range *holder_before(const struct list *list, const struct list *place,
                                   uint64_t index)
{
    struct range *range = list_object(list, place->prev, offsetof(struct range, node));
    return range && index < batch_end(&range->batch) ? range : NULL;
}

struct range *ranges_find(const struct list *list, uint64_t index)
{
    return holder_before(list, place_after(list, index), index);
}

struct search {
    uint64_t index;
    struct list **from;
};

/* Never finds a match, but notes each signpost on its way that is not past the index. */
static int pass(const void *key, const void *signpost)
{
    const struct search *search = key;
    const struct range *range = signpost;
    if (range->batch.first > search->index)
        return -1;
    *search->from = range->node.next;
    return 1;
}

static struct list *place_after_by(struct signposts *signposts, const struct list *list,
                                   uint64_t index)
{
    struct list *place = list->next;
    if (place == list || first_of(list->prev) <= index)
        return list->prev->next;
    tfind(&(struct search){index, &place}, &signposts->root, pass);
    for (unsigned steps = 1; first_of(place) <= index; place = place->next, steps++) {
        struct range *range = CONTAINER_OF(place, struct range, node);
        if (steps % SIGNPOST_STEPS == 0 && tsearch(range, &signposts->root, compare))
            range->signposts = signposts;
    }
    return place;
}

void ranges_insert_by(struct signposts *signposts, struct list *list, struct range *range)
{
    list_add(place_after_by(signposts, list, range->batch.first), &range->node);
}

struct range *ranges_find_by(struct signposts *signposts, const struct list *list, uint64_t index)
{
    return holder_before(list, place_after_by(signposts, list, index), index);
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

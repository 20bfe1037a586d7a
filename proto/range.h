/* Lists of batches in index order: what a client, the broker or a worker holds of a job. */
#pragma once

#include "common/list.h"
#include "proto/batch.h"

/* What has happened to some packages so far. */
struct history {
    uint32_t attempts; /* failures of their own */
    uint16_t kills;    /* executors that somebody killed under them */
    uint16_t deaths;   /* workers that were lost with them */
};

/* Shortcuts into one list that may be long and is searched anywhere: a tree of some of its ranges.
 * Zeroed, it is empty. Ranges must leave that list through the functions below. */
struct signposts {
    void *root;
};

struct range {
    struct list node;
    struct batch batch;
    struct signposts *signposts; /* if it is one */
    struct history history;
    unsigned kind; /* on a client: what sort of outcome it is */
    union {
        uint64_t deadline_ns; /* on a worker: when to give it back if it has not started */
        uint64_t carried;     /* on a client: as in the Packages message */
    };
};

/* Takes the batch over, also on failure. NULL if memory has run out. */
struct range *range_create(struct batch batch);

/* Also takes it out of its list. Accepts NULL. */
void range_destroy(struct range *range);

/* Removes the first `count` items of `range` and returns them as a range in no list: `range` itself
 * if that is all of it. NULL if memory has run out. */
struct range *range_take(struct range *range, uint32_t count);

#define RANGES_FRONT(list) LIST_FRONT(list, struct range, node)

void ranges_insert(struct list *list, struct range *range);

/* The range that holds `index`, or NULL. */
struct range *ranges_find(const struct list *list, uint64_t index);

/* The same two, in logarithmic time. */
void ranges_insert_by(struct signposts *signposts, struct list *list, struct range *range);
struct range *ranges_find_by(struct signposts *signposts, const struct list *list, uint64_t index);

/* Removes and returns the items of `range` from `index` on, but at most `count`. NULL if memory has
 * run out. */
struct range *range_cut(struct range *range, uint64_t index, uint64_t count);

void ranges_clear(struct list *list);

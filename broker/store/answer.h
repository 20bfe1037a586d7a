/* What a read gives: a growing array of jobs, rows or spans. */
#pragma once

#include "common/alloc.h"

#include <stdlib.h>

struct answer {
    void *items;
    size_t count;
};

/* Returns room for one more item. */
static inline void *answer_add(struct answer *answer, size_t item_size)
{
    const size_t count = answer->count++;
    if ((count & (count - 1)) == 0) /* 0, or a power of two */
        answer->items = must(reallocarray(answer->items, count ? 2 * count : 1, item_size));
    return (char *)answer->items + count * item_size;
}

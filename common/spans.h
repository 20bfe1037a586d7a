/* A set of indices, as sorted spans. A zeroed one is empty. It allocates as common/alloc.h does. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct span {
    uint64_t first, end;
};

#define ALL_INDICES ((struct span){0, UINT64_MAX})

struct spans {
    struct span *items;
    size_t count, capacity;
    uint64_t total; /* how many indices */
};

static inline bool span_empty(struct span span)
{
    return span.first >= span.end;
}

void spans_add(struct spans *spans, struct span span);
void spans_remove(struct spans *spans, struct span span);
void spans_remove_all(struct spans *spans, const struct spans *others);
void spans_clear(struct spans *spans);

/* The first run of indices that are in the set and in `within`; empty if there is none. */
struct span spans_first(const struct spans *spans, struct span within);

/* The same, for those in both sets. */
struct span spans_first_common(const struct spans *a, const struct spans *b, struct span within);

bool spans_cover(const struct spans *spans, struct span span);

#include "common/spans.h"

#include "common/alloc.h"
#include "common/util.h"

#include <stdlib.h>
#include <string.h>

/* The place of the first span that ends past `index`. */
static size_t place_of(const struct spans *spans, uint64_t index)
{
    size_t low = 0, high = spans->count;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (spans->items[middle].end > index)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

static void replace(struct spans *spans, size_t from, size_t to, const struct span *added,
                    size_t count)
{
    if (spans->count + count >= spans->capacity) {
        spans->capacity = 2 * spans->capacity + 4;
        spans->items = must(reallocarray(spans->items, spans->capacity, sizeof *added));
    }
    for (size_t i = from; i < to; i++)
        spans->total -= spans->items[i].end - spans->items[i].first;
    memmove(spans->items + from + count, spans->items + to, (spans->count - to) * sizeof *added);
    spans->count = spans->count + count - (to - from);
    for (size_t i = 0; i < count; i++) {
        spans->items[from + i] = added[i];
        spans->total += added[i].end - added[i].first;
    }
}

void spans_add(struct spans *spans, struct span span)
{
    if (span_empty(span))
        return;
    const size_t from = span.first ? place_of(spans, span.first - 1) : 0;
    size_t to = from;
    for (; to < spans->count && spans->items[to].first <= span.end; to++)
        span = (struct span){MIN(span.first, spans->items[to].first),
                             MAX(span.end, spans->items[to].end)};
    replace(spans, from, to, &span, 1);
}

void spans_remove(struct spans *spans, struct span span)
{
    const size_t from = place_of(spans, span.first);
    size_t to = from, count = 0;
    while (to < spans->count && spans->items[to].first < span.end)
        to++;
    if (to == from || span_empty(span))
        return;
    struct span left[2];
    if (spans->items[from].first < span.first)
        left[count++] = (struct span){spans->items[from].first, span.first};
    if (spans->items[to - 1].end > span.end)
        left[count++] = (struct span){span.end, spans->items[to - 1].end};
    replace(spans, from, to, left, count);
}

/* Built anew, since removing many spans one by one would move the rest each time. */
void spans_remove_all(struct spans *spans, const struct spans *others)
{
    struct spans left = {0};
    for (size_t i = 0; i < spans->count; i++) {
        struct span rest = spans->items[i];
        for (struct span gone; !span_empty(gone = spans_first(others, rest)); rest.first = gone.end)
            spans_add(&left, (struct span){rest.first, gone.first});
        spans_add(&left, rest);
    }
    spans_clear(spans);
    *spans = left;
}

void spans_clear(struct spans *spans)
{
    free(spans->items);
    *spans = (struct spans){0};
}

struct span spans_first(const struct spans *spans, struct span within)
{
    const size_t place = place_of(spans, within.first);
    if (place == spans->count)
        return (struct span){within.end, within.end};
    const struct span found = {MAX(spans->items[place].first, within.first),
                               MIN(spans->items[place].end, within.end)};
    return span_empty(found) ? (struct span){within.end, within.end} : found;
}

struct span spans_first_common(const struct spans *a, const struct spans *b, struct span within)
{
    for (;;) {
        const struct span in_a = spans_first(a, within);
        const struct span in_b = spans_first(b, (struct span){in_a.first, within.end});
        if (span_empty(in_a) || span_empty(in_b))
            return (struct span){within.end, within.end};
        if (in_b.first < in_a.end)
            return (struct span){in_b.first, MIN(in_a.end, in_b.end)};
        within.first = in_b.first;
    }
}

bool spans_cover(const struct spans *spans, struct span span)
{
    const struct span found = spans_first(spans, span);
    return span_empty(span) || (found.first == span.first && found.end == span.end);
}

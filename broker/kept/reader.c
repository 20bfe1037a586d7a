/* A client that reads a kept job. The broker sends it the packages, a part at a time, as if the
 * client had written them; then each gets its outcome, or is skipped. */
#include "broker/kept/sitting.h"

#define PART_BYTES (512 * KIB)

static bool waits_for_more(const struct sitting *sitting)
{
    return sitting->spec->access == WIRE__ACCESS__ACCESS_FOLLOW &&
           !kept_is_settled(sitting->tenant.kept);
}

static struct span unread(const struct sitting *sitting)
{
    const struct kept *kept = sitting->tenant.kept;
    const struct span rest = {sitting->cursor, MAX(sitting->cursor, kept->stored)};
    return sitting->spec->access == WIRE__ACCESS__ACCESS_READ_FAILURES
               ? spans_first(&kept->failed, rest)
               : rest;
}

static void on_packages(void *user, const struct batch *rows, size_t count)
{
    struct sitting *sitting = user;
    sitting->loading = false;
    if (!sitting_got(sitting))
        return;
    if (count == 0)
        kept_missing(sitting->tenant.kept, sitting->cursor);
    sitting->part_first = count ? rows[0].first : 0;
    for (size_t i = 0; i < count; i++) {
        seat_send_packages(&sitting->seat, &rows[i]);
        spans_add(&sitting->wanted, span_of(&rows[i]));
        sitting->cursor = batch_end(&rows[i]);
    }
}

static void skip(struct sitting *sitting, struct span span)
{
    spans_remove(&sitting->wanted, span);
    for (uint64_t count; (count = MIN(span.end - span.first, LIMIT_BATCH_COUNT));
         span.first += count)
        seat_send_skipped(&sitting->seat, span.first, (uint32_t)count);
}

/* This needs no credit: the client may be waiting for one of them with its window full. */
static void skip_unanswered(struct sitting *sitting)
{
    struct span rest = ALL_INDICES;
    for (struct span span; !span_empty(span = spans_first(&sitting->wanted, rest));) {
        const struct span answered = spans_first(&sitting->tenant.kept->answered, span);
        skip(sitting, (struct span){span.first, answered.first});
        rest.first = answered.end;
    }
}

/* The client holds at most two parts: the next leaves when it has begun on the last. */
void reader_update(struct sitting *sitting)
{
    if (sitting->cancelled) {
        sitting_end(sitting, &(inspan_error){INSPAN_ECANCELLED, "reading was cancelled"});
        return;
    }
    if (!waits_for_more(sitting))
        skip_unanswered(sitting);
    if (sitting->loading)
        return;
    const struct span span = unread(sitting);
    if (!span_empty(span) && sitting->floor >= sitting->part_first) {
        sitting->loading = true;
        sitting_get(sitting, sitting->tenant.kept, ROW_PACKAGES, span, PART_BYTES, on_packages,
                    sitting);
    } else if (span_empty(span) && sitting->wanted.total == 0 && !waits_for_more(sitting)) {
        const bool follows = sitting->spec->access == WIRE__ACCESS__ACCESS_FOLLOW;
        sitting_end(sitting, follows ? &sitting->tenant.kept->why : NULL);
    }
}

/* Delivers a kept job's outcomes to one client, within its credit. The client puts them in order.
 */
#include "broker/kept/sitting.h"

#define RESULT_WINDOW_BYTES (16 * MIB)
#define READ_BYTES (2 * MIB)

/* What the client waits for always has credit. */
static bool has_credit(const struct sitting *sitting, uint64_t index)
{
    return sitting->unread_bytes < RESULT_WINDOW_BYTES || index <= sitting->floor;
}

static void send_failure(struct sitting *sitting, const struct batch *row)
{
    Wire__Failure *failure = wire__failure__unpack(NULL, row->data.size, row->data.data);
    if (!failure) {
        kept_missing(sitting->tenant.kept, row->first);
        return;
    }
    seat_send_failure(&sitting->seat, failure);
    sitting->unread_bytes += failure_weight(failure);
    sitting->saw_failure = true;
    message_free(failure);
}

static void send_wanted(struct sitting *sitting, enum row_kind kind, const struct batch *row)
{
    for (struct span span; !span_empty(span = spans_first(&sitting->wanted, span_of(row)));) {
        struct batch part = batch_part(row, span.first, (uint32_t)(span.end - span.first));
        spans_remove(&sitting->wanted, span);
        if (kind == ROW_FAILURE) {
            send_failure(sitting, &part);
        } else {
            seat_send_results(&sitting->seat, &part);
            sitting->unread_bytes += batch_weight(&part);
        }
        batch_release(&part);
    }
}

static bool is_open(const struct sitting *sitting)
{
    return !sitting->over && !sitting->cancelled && !sitting->on_probation &&
           !sitting->tenant.kept->rerun_failures;
}

void courier_on_outcome(struct tenant *tenant, enum row_kind kind, const struct batch *row)
{
    struct sitting *sitting = CONTAINER_OF(tenant, struct sitting, tenant);
    if (is_open(sitting) && has_credit(sitting, row->first))
        send_wanted(sitting, kind, row);
}

/* A read sees writes that are not yet durable, and failures that have been erased since. */
static void send_rows(struct sitting *sitting, enum row_kind kind, const struct batch *rows,
                      size_t count)
{
    const struct kept *kept = sitting->tenant.kept;
    for (size_t i = 0; i < count && is_open(sitting); i++) {
        if (spans_cover(kind == ROW_FAILURE ? &kept->failed : &kept->done, span_of(&rows[i])))
            send_wanted(sitting, kind, &rows[i]);
        sitting->found_awaited |= rows[i].first == sitting->awaited;
    }
}

static void on_results(void *user, const struct batch *rows, size_t count)
{
    if (sitting_got(user))
        send_rows(user, ROW_RESULTS, rows, count);
}

static void on_failures(void *user, const struct batch *rows, size_t count)
{
    struct sitting *sitting = user;
    sitting->delivering = false;
    if (!sitting_got(sitting))
        return;
    send_rows(sitting, ROW_FAILURE, rows, count);
    if (!sitting->found_awaited && is_open(sitting))
        kept_missing(sitting->tenant.kept, sitting->awaited);
}

static struct span due(const struct sitting *sitting)
{
    return spans_first_common(&sitting->wanted, &sitting->tenant.kept->answered, ALL_INDICES);
}

void courier_update(struct sitting *sitting)
{
    struct span span = due(sitting);
    if (sitting->delivering || span_empty(span) || !is_open(sitting) ||
        !has_credit(sitting, span.first))
        return;
    sitting->delivering = true;
    sitting->awaited = span.first;
    sitting->found_awaited = false;
    struct kept *kept = sitting->tenant.kept;
    const uint64_t bytes = sitting->unread_bytes < RESULT_WINDOW_BYTES ? READ_BYTES : 0;
    sitting_get(sitting, kept, ROW_RESULTS, span, bytes, on_results, sitting);
    sitting_get(sitting, kept, ROW_FAILURE, span, bytes, on_failures, sitting);
}

bool courier_is_idle(const struct sitting *sitting)
{
    return !sitting->delivering && span_empty(due(sitting));
}

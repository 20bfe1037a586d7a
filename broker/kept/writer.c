/* A client that sends a kept job's packages. Those that are stored already are compared, and no
 * result is replayed before its package has been; the rest are appended. A replacement is written
 * as a draft beside the old job, and takes its place in one step. */
#include "broker/kept/sitting.h"

#include "common/error.h"

#include <stdlib.h>

/* A client that sends nothing for this long may be waiting for results. */
#define PROBATION_NS (200 * MS_NS)

#define CHECK_BYTES (4 * MIB)
#define COPY_BYTES (32 * KIB)
#define MOST_COPIES 256

struct arrival {
    struct list node;
    struct batch packages;
    uint64_t carried;
};

/* Rows on their way from the old job to its replacement. */
struct copy {
    struct sitting *sitting;
    enum row_kind kind;
    struct span rest;
    uint64_t shift; /* modulo 2^64 */
};

void writer_widen(struct sitting *sitting, uint64_t packages, uint64_t bytes)
{
    if (packages <= sitting->window_packages && bytes <= sitting->window_bytes)
        return;
    sitting->window_packages = MAX(sitting->window_packages, packages);
    sitting->window_bytes = MAX(sitting->window_bytes, bytes);
    seat_send_window(&sitting->seat, sitting->window_packages, sitting->window_bytes);
}

uint64_t writer_cleared(const struct sitting *sitting)
{
    return sitting->started_run && !sitting->complete ? sitting->checked : UINT64_MAX;
}

bool writer_take(struct sitting *sitting, const struct batch *packages, uint64_t carried)
{
    if (sitting->arrived_bytes > sitting->window_bytes + CREDIT_SLACK_BYTES ||
        (sitting->spec->commands && batch_end(packages) > LIMIT_COMMANDS))
        return false;
    struct arrival *arrival = must_alloc(1, sizeof *arrival);
    arrival->packages = batch_ref(packages);
    arrival->carried = carried;
    sitting->arrived_bytes += batch_weight(packages);
    list_add(&sitting->arrivals, &arrival->node);
    return true;
}

/* The first `count` packages of an arrival are the job's. */
static void accept_packages(struct sitting *sitting, struct arrival *arrival, uint32_t count)
{
    struct batch accepted = batch_take(&arrival->packages, count);
    sitting->checked = batch_end(&accepted);
    sitting->heard_ns = clock_now_ns();
    sitting->arrived_bytes -= MIN(sitting->arrived_bytes, batch_weight(&accepted));
    if (!sitting->spec->detached)
        spans_add(&sitting->wanted, span_of(&accepted));
    batch_release(&accepted);
    if (arrival->packages.count == 0) {
        list_remove(&arrival->node);
        free(arrival);
    }
}

void writer_leave(struct sitting *sitting)
{
    struct kept *kept = sitting->tenant.kept;
    if (kept && kept->writer == sitting)
        kept->writer = NULL;
    if (kept && sitting->seated && kept->record.state == WIRE__RECORD__STATE__DRAFT)
        kept_forget(kept);
    tenant_leave(&sitting->replaced);
    list_remove(&sitting->look_again.node);
    LIST_EACH (struct arrival, arrival, &sitting->arrivals, node) {
        batch_release(&arrival->packages);
        free(arrival);
    }
    list_init(&sitting->arrivals);
}

static void refuse(struct sitting *sitting, const inspan_error *error)
{
    if (sitting->started_run)
        runner_stop(sitting->tenant.kept, INSPAN_ESTOPPED, "it was sent again with other packages");
    sitting_end(sitting, error);
}

static void refuse_package(struct sitting *sitting, uint64_t index, const char *how)
{
    inspan_error error;
    sameness_refuse(sitting->tenant.kept, &error, "package %llu %s%s", (unsigned long long)index,
                    how, sitting->spec->commands ? " (--update runs what is new or changed)" : "");
    refuse(sitting, &error);
}

/* ---- Checking ---- */

static void compare(struct sitting *sitting, const struct batch *row)
{
    for (struct arrival *arrival;
         !sitting->over && (arrival = LIST_FRONT(&sitting->arrivals, struct arrival, node));) {
        const uint64_t first = arrival->packages.first;
        if (first < row->first || first >= batch_end(row))
            return;
        const uint32_t count = (uint32_t)MIN(batch_end(row) - first, arrival->packages.count);
        struct batch old = batch_part(row, first, count);
        struct batch new = batch_part(&arrival->packages, first, count);
        uint64_t index;
        if (batch_equal(&old, &new, &index))
            accept_packages(sitting, arrival, count);
        else
            refuse_package(sitting, index, "has changed");
        batch_release(&old);
        batch_release(&new);
    }
}

static void on_stored_packages(void *user, const struct batch *rows, size_t count)
{
    struct sitting *sitting = user;
    sitting->checking = false;
    if (!sitting_got(sitting))
        return;
    const uint64_t first = LIST_FRONT(&sitting->arrivals, struct arrival, node)->packages.first;
    if (count == 0 || rows[0].first != first)
        kept_missing(sitting->tenant.kept, first);
    for (size_t i = 0; i < count; i++)
        compare(sitting, &rows[i]);
}

/* ---- Carrying results over ---- */

static void on_copied(void *user, const struct batch *rows, size_t count)
{
    struct copy *copy = user;
    struct sitting *sitting = copy->sitting;
    const bool wanted = sitting_got(sitting);
    uint64_t weight = 0;
    for (size_t i = 0; i < count && wanted; i++) {
        struct batch row = rows[i];
        copy->rest.first = batch_end(&row);
        weight += batch_weight(&row);
        row.first += copy->shift;
        kept_put(sitting->tenant.kept, copy->kind, &row);
    }
    if (weight > COPY_BYTES && !span_empty(copy->rest) && sitting->replaced.kept)
        sitting_get(sitting, sitting->replaced.kept, copy->kind, copy->rest, COPY_BYTES, on_copied,
                    copy);
    else
        free(copy);
}

static void copy_rows(struct sitting *sitting, enum row_kind kind, struct span from, uint64_t to)
{
    struct copy *copy = must_alloc(1, sizeof *copy);
    *copy = (struct copy){sitting, kind, from, to - from.first};
    sitting_get(sitting, sitting->replaced.kept, kind, from, COPY_BYTES, on_copied, copy);
}

static void carry(struct sitting *sitting, const struct arrival *arrival)
{
    const uint64_t to = arrival->packages.first;
    const struct span from = {arrival->carried - 1, arrival->carried - 1 + arrival->packages.count};
    if (!sitting->replaced.kept || span_empty(from) ||
        !spans_cover(&sitting->replaced.kept->done, from)) {
        sitting_end(sitting, &(inspan_error){INSPAN_EINVAL, "there is no such result to keep"});
        return;
    }
    copy_rows(sitting, ROW_RESULTS, from, to);
    copy_rows(sitting, ROW_OUTPUT,
              (struct span){chunk_index(from.first, 0), chunk_index(from.end, 0)},
              chunk_index(to, 0));
}

/* ---- Taking packages in ---- */

static void lost_packages(struct sitting *sitting)
{
    inspan_error error;
    error_set(&error, INSPAN_ESTOPPED,
              "the store in %s no longer has all that it had; run the job again",
              sitting->tenant.kept->vault->path);
    sitting_end(sitting, &error);
}

static void take_arrivals(struct sitting *sitting)
{
    struct kept *kept = sitting->tenant.kept;
    for (struct arrival *arrival;
         !sitting->over && !sitting->checking && sitting->reads < MOST_COPIES &&
         (arrival = LIST_FRONT(&sitting->arrivals, struct arrival, node));) {
        const uint64_t first = arrival->packages.first;
        if (first < kept->written) {
            const struct batch *last =
                &LIST_BACK(&sitting->arrivals, struct arrival, node)->packages;
            sitting->checking = true;
            sitting_get(sitting, kept, ROW_PACKAGES, (struct span){first, batch_end(last)},
                        CHECK_BYTES, on_stored_packages, sitting);
        } else if (first > kept->written) {
            lost_packages(sitting);
        } else if (kept->record.ended) {
            refuse_package(sitting, first, "is new");
        } else {
            admission_confirm(sitting);
            runner_append(kept, &arrival->packages);
            if (arrival->carried)
                carry(sitting, arrival);
            accept_packages(sitting, arrival, arrival->packages.count);
        }
    }
}

/* A client whose job stopped at a failure does not send again what lies past it. */
static void take_end(struct sitting *sitting)
{
    struct kept *kept = sitting->tenant.kept;
    const bool cut = sitting->spec->reopened && sitting->spec->failed > 0 &&
                     sitting->spec->on_error == ON_ERROR_STOP;
    sitting->complete = true;
    kept_changed(kept);
    if (cut) {
        sitting->saw_failure = true;
    } else if (sitting->end_count < kept->written) {
        refuse_package(sitting, sitting->end_count, "is missing");
    } else if (sitting->end_count > kept->written) {
        lost_packages(sitting);
    } else if (!kept->record.ended) {
        kept->record.ended = true;
        kept_save(kept);
    }
}

static void on_look_again(struct chore *chore)
{
    kept_changed(CONTAINER_OF(chore, struct sitting, look_again)->tenant.kept);
}

static void end_probation_if_due(struct sitting *sitting)
{
    const bool waits = !sitting->checking && !sitting->spec->detached;
    if (sitting->complete || (waits && clock_now_ns() - sitting->heard_ns >= PROBATION_NS)) {
        admission_confirm(sitting);
    } else if (waits) {
        sitting->look_again.run = on_look_again;
        hub_defer_lazily(sitting->broker->hub, &sitting->look_again);
    }
}

static void put_draft_in_place(struct sitting *sitting)
{
    kept_set_state(sitting->tenant.kept, WIRE__RECORD__STATE__RUNNING);
    kept_forget(sitting->replaced.kept);
    tenant_leave(&sitting->replaced);
    finder_wake_held(sitting->tenant.kept);
}

static void acknowledge(struct sitting *sitting)
{
    const struct kept *kept = sitting->tenant.kept;
    const uint64_t safe = MIN(sitting->checked, kept->stored);
    if (safe > sitting->acknowledged)
        seat_send_stored(&sitting->seat, sitting->acknowledged = safe);
}

/* The store answers in order, so by now all that this client sent is durable, its end included. */
static void on_barrier(void *user, const struct batch *rows, size_t count)
{
    struct sitting *sitting = user;
    if (!sitting_got(sitting))
        return;
    acknowledge(sitting);
    sitting_end(sitting, NULL);
}

static void finish_detached(struct sitting *sitting)
{
    struct kept *kept = sitting->tenant.kept;
    acknowledge(sitting);
    if (kept->why.code == INSPAN_ENOFIT)
        sitting_end(sitting, &kept->why);
    if (sitting->over || !sitting->complete || sitting->reads > 0)
        return;
    if (kept->record.state == WIRE__RECORD__STATE__DRAFT && kept->writes == 0)
        put_draft_in_place(sitting);
    else if (kept->record.state != WIRE__RECORD__STATE__DRAFT && kept->pointings == 0)
        sitting_get(sitting, kept, ROW_SPEC, (struct span){0}, 0, on_barrier, sitting);
}

static void finish_attached(struct sitting *sitting)
{
    const struct kept *kept = sitting->tenant.kept;
    if (!kept_is_settled(kept))
        return;
    const bool stopped = sitting->saw_failure && kept->spec->on_error == ON_ERROR_STOP;
    if (kept->why.code != 0 && (courier_is_idle(sitting) || sitting->cancelled))
        sitting_end(sitting, &kept->why);
    else if ((sitting->complete || stopped) && courier_is_idle(sitting))
        sitting_end(sitting, NULL);
}

void writer_update(struct sitting *sitting)
{
    struct kept *kept = sitting->tenant.kept;
    if (!sitting->seated) {
        admission_resume(sitting);
        sitting->seated = !sitting->over;
    }
    if (!sitting->over && sitting->cancelled) {
        runner_stop(kept, INSPAN_ECANCELLED, "the job was cancelled");
        if (kept_is_settled(kept) && kept->run == RUN_NEXT)
            sitting_end(sitting, &(inspan_error){INSPAN_ECANCELLED, "the job was cancelled"});
        return;
    }
    take_arrivals(sitting);
    if (!sitting->over && sitting->seat.ended && list_empty(&sitting->arrivals) &&
        !sitting->complete)
        take_end(sitting);
    if (!sitting->over && sitting->on_probation)
        end_probation_if_due(sitting);
    if (!sitting->over && sitting->on_probation && sitting->spec->detached)
        acknowledge(sitting);
    if (!sitting->over && !sitting->on_probation)
        (sitting->spec->detached ? finish_detached : finish_attached)(sitting);
}

/* Runs a kept job: feeds the scheduler from the store, stores what comes back, and decides what
 * state the job is left in. One run is one order. */
#include "broker/kept/sitting.h"

#include "common/error.h"
#include "common/log.h"

#include <stdlib.h>

#define FETCH_BYTES (2 * MIB)

/* Results may run this far ahead of the disk, so that a commit does not stall the lanes. */
#define UNSTORED_BYTES (16 * MIB)
#define MOST_WRITES_FOR_SKIPS 1024

static void report_stored(struct kept *kept)
{
    if (!kept->order || kept->unreported_bytes == 0 || kept->unstored_bytes > UNSTORED_BYTES)
        return;
    order_consumed(kept->order, kept->unreported_bytes, 0);
    kept->unreported_bytes = 0;
}

static void count_unstored(struct kept *kept, uint64_t weight)
{
    kept->unstored_bytes += weight;
    kept->unreported_bytes += weight;
    report_stored(kept);
}

void runner_stored(struct kept *kept, enum row_kind kind, const struct batch *row)
{
    if (kind == ROW_OUTPUT && kept->order)
        order_print_taken(kept->order, row->data.size);
    if (kind == ROW_RESULTS || kind == ROW_FAILURE)
        kept->unstored_bytes -= MIN(kept->unstored_bytes,
                                    batch_weight(row) + (kind == ROW_FAILURE ? FAILURE_WEIGHT : 0));
    report_stored(kept);
}

static void on_window(void *owner, uint64_t packages, uint64_t bytes)
{
    struct kept *kept = owner;
    if (kept->writer)
        writer_widen(kept->writer, packages, bytes);
    kept_changed(kept);
}

static void on_results(void *owner, const struct batch *results)
{
    kept_put(owner, ROW_RESULTS, results);
    count_unstored(owner, batch_weight(results));
    kept_changed(owner);
}

static void on_failure(void *owner, Wire__Failure *failure)
{
    kept_put_failure(owner, failure);
    count_unstored(owner, failure_weight(failure));
    kept_changed(owner);
}

static size_t store_chunk(struct kept *kept, const Wire__Printed *printed)
{
    const uint64_t index = printed->index;
    if (printed->chunk == 1)
        kept_erase(kept, ROW_OUTPUT,
                   (struct span){chunk_index(index, 0), chunk_index(index + 1, 0)});
    struct batch row = {chunk_index(index, printed->chunk), 1,
                        slice_copy(printed->text.data, printed->text.len)};
    must(row.data.blob);
    kept_put(kept, ROW_OUTPUT, &row);
    batch_release(&row);
    return printed->text.len;
}

static size_t on_printed(void *owner, Wire__Printed *printed)
{
    struct kept *kept = owner;
    if (printed->chunk)
        return store_chunk(kept, printed);
    if (kept->writer && !kept->writer->spec->detached)
        return sitting_print(kept->writer, printed);
    for (const char *line = (const char *)printed->text.data, *end = line + printed->text.len;
         line < end;) {
        const char *newline = memchr(line, '\n', MIN((size_t)(end - line), KIB));
        const size_t size = newline ? (size_t)(newline - line) : MIN((size_t)(end - line), KIB);
        log_info("%s on %s: %.*s", kept_label(kept).text, printed->host, (int)size, line);
        line += size + (newline != NULL);
    }
    return 0;
}

static void on_finished(void *owner, const inspan_error *error)
{
    struct kept *kept = owner;
    kept->order = NULL;
    kept->run = RUN_OVER;
    if (error->code != 0)
        kept->why = *error;
    kept_changed(kept);
}

static bool stops_at_failure(const struct kept *kept)
{
    return kept->spec->on_error == ON_ERROR_STOP && kept->failed.total > 0;
}

/* Span by span, since a failure that is on its way to the store must stay. */
static void forget_failures(struct kept *kept)
{
    for (size_t i = 0; i < kept->failed.count; i++)
        kept_erase(kept, ROW_FAILURE, kept->failed.items[i]);
    spans_remove_all(&kept->answered, &kept->failed);
    spans_clear(&kept->failed);
}

static void start(struct kept *kept)
{
    static const struct order_handler handler = {on_window, on_results, on_failure, on_printed,
                                                 on_finished};
    if (kept->rerun_failures)
        forget_failures(kept);
    kept->rerun_failures = kept->again = false;
    kept->why = (inspan_error){0};
    kept->run = RUN_GOING;
    kept->run_number++;
    kept->unreported_bytes = 0;
    spans_clear(&kept->todo);
    spans_add(&kept->todo, (struct span){0, stops_at_failure(kept) ? kept->failed.items[0].first
                                                                   : kept->written});
    spans_remove_all(&kept->todo, &kept->answered);
    status_forget(kept->vault->broker, kept->id);
    kept->order = order_create(kept->vault->broker, kept->spec, &kept->shared, &handler, kept);
    kept->order->kept = true;
    if (order_job(kept->order)->error.code == INSPAN_ENOFIT)
        kept->why = order_job(kept->order)->error;
    gate_open(kept);
}

static bool takes_packages(const struct kept *kept)
{
    const struct job *job = kept->run == RUN_GOING ? order_job(kept->order) : NULL;
    return job && job->state == JOB_RUNNING && job->limit == UINT64_MAX;
}

static bool has_room(const struct kept *kept)
{
    return order_job(kept->order)->package_bytes < order_job(kept->order)->window_bytes;
}

void runner_append(struct kept *kept, const struct batch *packages)
{
    kept_put(kept, ROW_PACKAGES, packages);
    kept->written = batch_end(packages);
    if (!takes_packages(kept) || stops_at_failure(kept))
        return;
    /* A client that waits for its results is held to a window already. */
    if (kept->todo.total == 0 && list_empty(&kept->parents) &&
        (has_room(kept) || !kept->writer->spec->detached))
        order_add(kept->order, packages);
    else
        spans_add(&kept->todo, span_of(packages));
}

struct fetch {
    struct kept *kept;
    unsigned run_number;
    uint64_t first;
};

static void on_fetched(void *user, const struct batch *rows, size_t count)
{
    struct fetch *fetch = user;
    struct kept *kept = fetch->kept;
    kept->fetching = false;
    if (count == 0 || rows[0].first != fetch->first)
        kept_missing(kept, fetch->first);
    for (size_t i = 0; i < count && fetch->run_number == kept->run_number && takes_packages(kept);
         i++) {
        spans_remove(&kept->todo, span_of(&rows[i]));
        order_add(kept->order, &rows[i]);
    }
    free(fetch);
}

static void fetch_packages(struct kept *kept, struct span span)
{
    struct fetch *fetch = must_alloc(1, sizeof *fetch);
    *fetch = (struct fetch){kept, kept->run_number, span.first};
    kept->fetching = true;
    kept_get(kept, ROW_PACKAGES, span, FETCH_BYTES, on_fetched, fetch);
}

/* Fails the packages whose counterpart failed. Returns whether there are more of them. */
static bool skip_orphans(struct kept *kept, const struct kept *parent)
{
    for (struct span span;
         !span_empty(span = spans_first_common(&kept->todo, &parent->failed, ALL_INDICES));) {
        if (kept->writes >= MOST_WRITES_FOR_SKIPS)
            return true;
        char *message = must_format("not run, since it failed in %s", kept_label(parent).text);
        kept_put_failure(kept, MESSAGE(Failure, failure, .index = span.first, .cause = CAUSE_PARENT,
                                       .message = message));
        free(message);
        spans_remove(&kept->todo, (struct span){span.first, span.first + 1});
    }
    return false;
}

/* Returns GATE_WAITING if more may come, and otherwise why not. */
static enum gate feed(struct kept *kept)
{
    const struct kept *each;
    const enum gate gate = gate_check(kept, &each);
    if (gate != GATE_OPEN)
        return gate;
    const bool skipping = each && !each->rerun_failures && skip_orphans(kept, each);
    const struct span within = {0, kept->writer ? writer_cleared(kept->writer) : UINT64_MAX};
    const struct span span = each ? spans_first_common(&kept->todo, &each->done, within)
                                  : spans_first(&kept->todo, within);
    if (!span_empty(span) && !kept->fetching && has_room(kept))
        fetch_packages(kept, span);
    if (!span_empty(span) || skipping || (kept->writer && !kept->writer->complete))
        return GATE_WAITING;
    return kept->todo.total > 0 && each ? gate_check_rest(kept, each) : GATE_OPEN;
}

/* The input ends only when nothing runs, so that a client that comes back need not wait. */
static void go_on(struct kept *kept)
{
    struct order *order = kept->order;
    order->submitted = kept->written;
    order->done = kept->done.total;
    order->failed = kept->failed.total;
    if (kept->record.ended)
        order->spec->total = kept->written;
    if (!takes_packages(kept))
        return;
    const enum gate gate = feed(kept);
    order->waiting_for = kept->waiting_for;
    const struct job *job = order_job(order);
    const bool stopped = stops_at_failure(kept) && kept->todo.total == 0;
    if ((gate == GATE_WAITING && !stopped) || job->done + job->failed < job->submitted)
        return;
    if (gate != GATE_HELD)
        kept->why = (inspan_error){0};
    kept->run = RUN_CLOSING;
    order_end_input(order);
}

static Wire__Record__State verdict(struct kept *kept)
{
    if (kept->why.code == INSPAN_ECANCELLED)
        return WIRE__RECORD__STATE__CANCELLED;
    if (kept->why.code == INSPAN_ESTOPPED)
        return WIRE__RECORD__STATE__STOPPED;
    if (kept->why.code == HELD_CODE)
        return WIRE__RECORD__STATE__HELD;
    if (kept->why.code != 0 || stops_at_failure(kept))
        return WIRE__RECORD__STATE__FAILED;
    if (!kept->record.ended || kept->answered.total < kept->written) {
        error_set(&kept->why, INSPAN_ESTOPPED,
                  "its client left before it had sent all packages; run it again to resume");
        return WIRE__RECORD__STATE__STOPPED;
    }
    return kept->failed.total > 0 && kept->spec->on_error != ON_ERROR_IGNORE
               ? WIRE__RECORD__STATE__FAILED
               : WIRE__RECORD__STATE__DONE;
}

/* A job that the cluster's end cut short stays as it is, for the next broker. */
static void conclude(struct kept *kept)
{
    struct broker *broker = kept->vault->broker;
    const bool complete = kept->record.ended && kept->answered.total == kept->written;
    kept->run = RUN_NEXT;
    if (complete && kept->why.code == INSPAN_ESTOPPED)
        kept->why = (inspan_error){0};
    if (kept->again || (broker->phase >= BROKER_DRAINING && kept->why.code == INSPAN_ESTOPPED)) {
        kept_changed(kept);
        return;
    }
    kept_set_state(kept, verdict(kept));
    status_remember(broker, status_of_record(kept->entry->record));
    if (kept->record.state == WIRE__RECORD__STATE__DONE)
        finder_wake_held(kept);
}

static void abandon(struct kept *kept)
{
    if (kept->run == RUN_GOING)
        runner_stop(kept, kept->error.code, kept->error.message);
    if (kept->run != RUN_OVER)
        return;
    Wire__Record record = *kept->entry->record;
    record.state = WIRE__RECORD__STATE__STOPPED;
    record.message = kept->error.message;
    record.done = kept->done.total;
    record.failed = kept->failed.total;
    status_remember(kept->vault->broker, status_of_record(&record));
    kept->run = RUN_NEXT;
}

void runner_update(struct kept *kept)
{
    if (kept->run == RUN_OVER || kept->error.code != 0)
        gate_close(kept);
    if (kept->error.code != 0) {
        abandon(kept);
        return;
    }
    if (kept->run == RUN_NEXT && kept_is_running(kept) &&
        kept->vault->broker->phase < BROKER_DRAINING)
        start(kept);
    if (kept->order)
        go_on(kept);
    else if (kept->run == RUN_OVER && kept->writes == 0)
        conclude(kept);
}

void runner_stop(struct kept *kept, int code, const char *message)
{
    kept->again = kept->rerun_failures = false;
    if (kept->order) {
        kept->run = RUN_CLOSING;
        order_abort(kept->order, code, message);
    } else if (kept->record.state == WIRE__RECORD__STATE__RUNNING ||
               kept->record.state == WIRE__RECORD__STATE__HELD) {
        error_set(&kept->why, code, "%s", message);
        if (kept->run != RUN_OVER)
            kept_changed(kept);
        kept->run = RUN_OVER;
    }
}

void runner_activate(struct kept *kept, bool rerun_failures, bool restart)
{
    if ((restart || (rerun_failures && stops_at_failure(kept))) && takes_packages(kept))
        runner_stop(kept, INSPAN_ESTOPPED, "it is started again on new terms");
    if (takes_packages(kept) && rerun_failures) {
        for (size_t i = 0; i < kept->failed.count; i++)
            spans_add(&kept->todo, kept->failed.items[i]);
        forget_failures(kept);
    }
    if (takes_packages(kept))
        return;
    kept->awake = true;
    kept->again = kept->run != RUN_NEXT;
    kept->rerun_failures = rerun_failures;
    if (kept->record.state != WIRE__RECORD__STATE__RUNNING)
        kept_set_state(kept, WIRE__RECORD__STATE__RUNNING);
    kept_changed(kept);
}

#include "cli/launch/watch.h"

#include "cli/fields.h"
#include "cli/units.h"
#include "common/allocation.h"
#include "common/error.h"
#include "common/spawn.h"
#include "common/util.h"
#include "transport/directory.h"

#include <time.h>

/* A worker that is cut off ends after four silences, of which one has passed when it is lost. */
#define SILENCES_TO_REJOIN 3

#define SECOND_CHANCE_MS 1000

/* A broker stops no longer than this before its allocation ends. */

int watch_launcher_ended(const struct watch *watch, inspan_error *error)
{
    const bool alone = plan_launcher(watch->plan, &watch->plan->shape) == LAUNCHER_NONE;
    char how[128];
    return error_set(error, INSPAN_ENOCLUSTER, "%s %s", alone ? "inspand" : "the launcher",
                     spawn_describe_status(how, sizeof how, watch->inbox->status));
}

/* Returns whether a broker answered by the deadline, and leaves `end` open if so. */
static bool attach(struct watch *watch, uint64_t deadline_ms)
{
    struct address address;
    query_close(&watch->end);
    if (directory_read_address(watch->plan->directory, &address, NULL))
        return false;
    if (host_is_this(address.host))
        watch->broker = process_find(address.pid, "inspand");
    query_open(&watch->end, &watch->inbox->events, watch->plan->directory, "wait");
    while (!watch->end.connected && !watch->end.done && watch->inbox->wish != WISH_DOWN &&
           now_ms() < deadline_ms)
        inbox_wait(watch->inbox, deadline_ms);
    if (watch->end.connected)
        return true;
    query_close(&watch->end);
    return false;
}

int watch_nap(struct watch *watch, uint64_t since_ms, inspan_error *error)
{
    if (watch->inbox->wish)
        return error_set(error, INSPAN_ENOCLUSTER, "it was stopped before it was ready");
    if (!watch->inbox->awaited)
        return watch_launcher_ended(watch, error);
    if (now_ms() - since_ms >= START_TIMEOUT_MS)
        return error_set(error, INSPAN_ENOCLUSTER, "no broker answered within %s",
                         units_duration(START_TIMEOUT_MS / 1e3).text);
    inbox_wait(watch->inbox, now_ms() + nap_length_ms(since_ms));
    return 0;
}

int watch_start(struct watch *watch, inspan_error *error)
{
    for (const uint64_t since_ms = now_ms(); !attach(watch, since_ms + START_TIMEOUT_MS);)
        if (watch_nap(watch, since_ms, error))
            return error->code;
    return 0;
}

enum staff {
    STAFF_PRESENT, /* or there never was a worker */
    STAFF_SILENT,
    STAFF_DEAD,
};

static enum staff judge_workers(const json_t *status)
{
    size_t i, lost = 0, dead = 0;
    const json_t *worker;
    json_array_foreach (json_object_get(status, "workers"), i, worker) {
        if (field_is(worker, "state", "up"))
            return STAFF_PRESENT;
        if (!field_is(worker, "state", "lost"))
            continue;
        lost++;
        dead += host_is_this(field_text(worker, "host")) &&
                !process_find((pid_t)field_count(worker, "pid"), NULL).pid;
    }
    if (!lost)
        return STAFF_PRESENT;
    return dead == lost ? STAFF_DEAD : STAFF_SILENT;
}

/* The list of workers can be megabytes, and is needed only when none has a core. */
static json_t *ask_for_staff(const struct watch *watch)
{
    struct events *events = &watch->inbox->events;
    const char *directory = watch->plan->directory;
    json_t *summary = query_ask_on(events, directory, "summary", SECOND_CHANCE_MS, NULL);
    if (!summary || field_count(json_object_get(summary, "totals"), "cores") > 0)
        return summary;
    json_decref(summary);
    return query_ask_on(events, directory, "status", SECOND_CHANCE_MS, NULL);
}

/* `present_ms` is when a worker was last seen, or might have been. */
static bool workers_are_gone(const struct watch *watch, uint64_t *present_ms)
{
    const struct plan *plan = watch->plan;
    json_t *status = ask_for_staff(watch);
    if (!status)
        return false;
    const enum staff staff = judge_workers(status);
    json_decref(status);
    if (staff == STAFF_PRESENT)
        *present_ms = now_ms();
    return staff == STAFF_DEAD || now_ms() - *present_ms > SILENCES_TO_REJOIN * plan->silence_ms;
}

static bool has_stopped_cleanly(const struct watch *watch)
{
    if (watch->end.answer)
        return true;
    /* The answer can be missed, but only a clean stop removes the address. */
    struct address address;
    return (watch->end.done || !watch->inbox->awaited) &&
           directory_read_address(watch->plan->directory, &address, NULL) == INSPAN_ENOCLUSTER;
}

static int order_down(struct watch *watch, inspan_error *error)
{
    json_t *answer =
        query_ask_on(&watch->inbox->events, watch->plan->directory, "down", DOWN_TIMEOUT_MS, error);
    const bool stopped = answer || has_stopped_cleanly(watch);
    json_decref(answer);
    return stopped ? 0 : INSPAN_ENOCLUSTER;
}

static int follow(struct watch *watch, struct query *drain, inspan_error *error)
{
    const struct plan *plan = watch->plan;
    struct inbox *inbox = watch->inbox;
    const bool alone = plan_launcher(plan, &plan->shape) == LAUNCHER_NONE;
    uint64_t present_ms = now_ms();
    uint64_t roll_call_ms = alone ? NO_DEADLINE : present_ms + plan->silence_ms / 2;
    while (!has_stopped_cleanly(watch)) {
        if (!inbox->awaited)
            return watch_launcher_ended(watch, error);
        if (inbox->wish == WISH_DOWN)
            return order_down(watch, error);
        if (inbox->wish == WISH_DRAIN && !drain->events)
            query_open(drain, &inbox->events, plan->directory, "drain");
        if (watch->end.done) {
            /* It may be this process that was held up. */
            if (!attach(watch, now_ms() + MIN(plan->silence_ms, SECOND_CHANCE_MS)))
                return error_set(error, INSPAN_ENOCLUSTER, "the broker has died or is frozen");
        } else if (now_ms() >= roll_call_ms) {
            if (workers_are_gone(watch, &present_ms))
                return error_set(error, INSPAN_ENOCLUSTER, "every worker is lost");
            roll_call_ms = now_ms() + plan->silence_ms / 2;
        } else {
            inbox_wait(inbox, roll_call_ms);
        }
    }
    return 0;
}

/* When the broker will stop of itself, or a little before. */
static uint64_t find_deadline_ms(const struct watch *watch)
{
    if (!watch->plan->roster.ends_at)
        return NO_DEADLINE;
    const uint64_t asked_ms = now_ms();
    json_t *summary = query_ask_on(&watch->inbox->events, watch->plan->directory, "summary",
                                   QUERY_TIMEOUT_MS, NULL);
    const long long left_s = summary ? field_count(json_object_get(summary, "broker"), "left_s")
                                     : watch->plan->roster.ends_at - time(NULL) - MOST_MARGIN_S;
    json_decref(summary);
    return asked_ms + 1000 * (uint64_t)MAX(left_s, 0);
}

int watch_run(struct watch *watch, inspan_error *error)
{
    const uint64_t deadline_ms = find_deadline_ms(watch);
    struct query drain = {0};
    const int failure = follow(watch, &drain, error);
    watch->out_of_time = !watch->inbox->wish && now_ms() >= deadline_ms;
    query_close(&drain);
    query_close(&watch->end);
    return failure;
}

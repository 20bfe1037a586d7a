#include "cli/launch/stop.h"

#include "cli/fields.h"
#include "cli/launch/tenancy.h"
#include "cli/launch/watch.h"
#include "common/alloc.h"
#include "common/error.h"
#include "transport/directory.h"

#include <stdlib.h>

/* More than all of a supervisor's own deadlines for stopping. */
#define SUPERVISOR_TIMEOUT_MS 20000

/* A supervisor writes its record a moment after it has claimed the directory. */
#define RECORD_TIMEOUT_MS 1000

static void read_record(const char *directory, struct record *record)
{
    for (const uint64_t since_ms = now_ms();; nap(since_ms)) {
        const bool stale = !record_read(directory, record) ||
                           (host_is_this(record->host) && !record_is_running_here(record));
        if (!stale || !claim_is_live(directory, SUPERVISOR_CLAIM) ||
            now_ms() - since_ms >= RECORD_TIMEOUT_MS)
            return;
        record_fini(record);
    }
}

/* The ranks on this host: first the broker, or none in its place. The list ends at `count`. */
static struct process *find_ranks(const char *directory, const json_t *status, size_t *count)
{
    const json_t *workers = json_object_get(status, "workers");
    struct process *ranks = must_alloc(json_array_size(workers) + 1, sizeof *ranks);
    struct address address;
    if (directory_read_address(directory, &address, NULL) == 0 && host_is_this(address.host) &&
        claim_is_live(directory, BROKER_CLAIM))
        ranks[0] = process_find(address.pid, "inspand");
    *count = 1;
    size_t i;
    const json_t *worker;
    json_array_foreach (workers, i, worker)
        if (host_is_this(field_text(worker, "host")) && !field_is(worker, "state", "lost"))
            ranks[(*count)++] = process_find((pid_t)field_count(worker, "pid"), "inspand");
    return ranks;
}

static bool order(const char *directory, bool drain)
{
    json_t *answer = drain ? query_ask(directory, "drain", NO_DEADLINE, NULL)
                           : query_ask(directory, "down", DOWN_TIMEOUT_MS, NULL);
    const bool obeyed = answer != NULL;
    json_decref(answer);
    return obeyed;
}

/* Stops the broker without a supervisor's help. Returns whether there was one within reach. */
static bool stop_ranks(const char *directory, bool drain)
{
    json_t *status = query_ask(directory, "status", DOWN_TIMEOUT_MS, NULL);
    size_t count;
    struct process *ranks = find_ranks(directory, status, &count);
    const bool obeyed = status && order(directory, drain);
    const bool found = status || ranks[0].pid;
    const uint64_t deadline_ms = now_ms() + (obeyed ? LAUNCHER_GRACE_MS : 0);
    for (size_t i = 0; i < count; i++) {
        const uint64_t now = now_ms();
        if (process_await(ranks[i], deadline_ms > now ? deadline_ms - now : 0))
            continue;
        process_signal(ranks[i], SIGKILL);
        process_await(ranks[i], LAUNCHER_GRACE_MS);
    }
    free(ranks);
    json_decref(status);
    return found;
}

/* Does what a supervisor of this host would have done, had it not been killed. */
static void tidy_up(const char *directory, const struct record *record, uint64_t grace_ms)
{
    struct claim *claim;
    if (tenancy_begin(directory, false, grace_ms, &claim, NULL))
        return;
    tenancy_forget_broker(directory, false);
    tenancy_end(directory, claim, record->until_idle);
}

static bool stop_own_supervisor(const struct record *record, bool drain)
{
    process_signal(record->supervisor, drain ? SIGNAL_DRAIN : SIGTERM);
    if (process_await(record->supervisor, drain ? NO_DEADLINE : SUPERVISOR_TIMEOUT_MS))
        return true;
    process_signal(record->supervisor, SIGKILL);
    process_await(record->supervisor, LAUNCHER_GRACE_MS);
    return false;
}

static bool is_still_recorded(const char *directory, const struct record *record)
{
    struct record now;
    const bool same = record_read(directory, &now) && strcmp(now.host, record->host) == 0 &&
                      now.supervisor.pid == record->supervisor.pid;
    record_fini(&now);
    return same;
}

static int stop_far_supervisor(const char *directory, const struct record *record, bool drain,
                               inspan_error *error)
{
    record_leave_wish(directory, drain ? WISH_DRAIN : WISH_DOWN);
    const bool stopped = stop_ranks(directory, drain);
    for (const uint64_t since_ms = now_ms(); is_still_recorded(directory, record); nap(since_ms))
        if (now_ms() - since_ms >= SUPERVISOR_TIMEOUT_MS)
            return stopped ? 0
                           : error_set(error, INSPAN_ENOCLUSTER,
                                       "the cluster of %s was told to stop, but its supervisor on "
                                       "%s has not; if that is gone, `inspan up --take-over` frees "
                                       "the directory",
                                       directory, record->host);
    return 0;
}

static int stop_recorded(const char *directory, const struct record *record, bool drain,
                         inspan_error *error)
{
    const bool here = host_is_this(record->host);
    if (*record->host && !here && claim_is_live(directory, SUPERVISOR_CLAIM))
        return stop_far_supervisor(directory, record, drain, error);
    const bool supervised = record_is_running_here(record);
    if (supervised && stop_own_supervisor(record, drain) && !is_still_recorded(directory, record))
        return 0;
    const bool launched = here && process_is_running(record->launch.launcher);
    const bool stopped = stop_ranks(directory, drain);
    if (here || stopped)
        tidy_up(directory, record, stopped ? LAUNCHER_GRACE_MS : 0);
    if (supervised || launched || stopped)
        return 0;
    if (claim_is_live(directory, BROKER_CLAIM))
        return error_set(error, INSPAN_ENOCLUSTER,
                         "the broker of %s does not answer; run `inspan down` on its host",
                         directory);
    return error_set(error, INSPAN_ENOCLUSTER, "no cluster is up in %s", directory);
}

int stop_cluster(const char *directory, bool drain, inspan_error *error)
{
    struct record record;
    read_record(directory, &record);
    const int failure = stop_recorded(directory, &record, drain, error);
    record_fini(&record);
    return failure;
}

/* What becomes of the batches that a model worker has: they run, fail, or are given back. */
#include "tests/simulation/lanes.h"

#include "common/alloc.h"

#define CAUSE_ERROR 1
#define CAUSE_SIGNAL 2

#define RUN_RESULT_BYTES (4 * MIB)
#define MERGE_NS (5 * US_NS)
#define BROKEN_NS (10 * US_NS)
#define REJOIN_NS (100 * MS_NS)

/* How far a lane gets with its current batch. */
struct reach {
    uint64_t count, ns, result_bytes; /* of the packages that it starts */
    enum fate fate;                   /* of the last of them */
};

static struct reach reach_within(const struct lane *lane, uint64_t budget_ns)
{
    const struct sim_share *share = lane->share;
    const struct job_plan *plan = &share->client->plan;
    const struct range *run = lane->current;
    if (share->worker->plan.broken)
        return (struct reach){1, BROKEN_NS, 0, FATE_ERROR};
    struct reach reach = {0};
    while (reach.count < run->batch.count && reach.ns <= budget_ns && reach.fate == FATE_SUCCESS &&
           reach.result_bytes <= RUN_RESULT_BYTES) {
        const uint64_t index = run->batch.first + reach.count;
        uint64_t alike = run->batch.count - reach.count;
        const uint64_t ns = workload_ns(plan, share->variant, index, &alike);
        const uint64_t bytes = workload_result_bytes(plan, index);
        reach.fate = workload_fate(plan, index, run->history.attempts);
        alike = reach.fate != FATE_SUCCESS ? 1 : MIN(alike - 1, (budget_ns - reach.ns) / ns) + 1;
        alike = MIN(alike, (RUN_RESULT_BYTES - reach.result_bytes) / MAX(bytes, 1) + 1);
        reach.count += alike;
        reach.ns += alike * ns;
        reach.result_bytes += alike * bytes;
    }
    return reach;
}

static struct reach reach_by_now(const struct lane *lane)
{
    return reach_within(lane, sim_now(lane->share->worker->sim) - lane->started_ns);
}

static bool merge_results(struct sim_share *share, uint64_t first, uint64_t count, uint64_t size,
                          uint64_t busy_ns)
{
    const struct sim *sim = share->worker->sim;
    struct letter *last = LIST_BACK(&share->worker->up.letters, struct letter, node);
    if (!sim->merging || !last || last->event.kind != EVENT_RESULTS ||
        last->event.share != share->id || sim_now(sim) - last->sent_ns > MERGE_NS)
        return false;
    struct batch *batch = &last->action.batch;
    if (batch_end(batch) != first || batch->data.size != batch->count * size ||
        batch->count + count > LIMIT_BATCH_COUNT)
        return false;
    batch->count += count;
    batch->data.size += count * size;
    last->event.busy_ns += busy_ns;
    return true;
}

/* Takes them out of the lane's batch. */
static void send_results(struct lane *lane, uint64_t count)
{
    struct sim_share *share = lane->share;
    const struct job_plan *plan = &share->client->plan;
    share->client->done_by[share->variant] += count;
    while (count > 0) {
        const uint64_t first = lane->current->batch.first;
        const uint64_t size = workload_result_bytes(plan, first);
        uint64_t same = 0, busy_ns = 0;
        for (uint64_t alike; same < count && workload_result_bytes(plan, first + same) == size;) {
            alike = count - same;
            const uint64_t ns = workload_ns(plan, share->variant, first + same, &alike);
            busy_ns += alike * ns;
            same += alike;
        }
        if (!merge_results(share, first, same, size, busy_ns))
            lanes_tell(share, (struct event){EVENT_RESULTS, .busy_ns = busy_ns},
                       workload_batch(share->client, first, same, size));
        struct batch done = batch_take(&lane->current->batch, (uint32_t)same);
        batch_release(&done);
        count -= same;
    }
}

static void send_back(struct sim_share *share, struct range *range, bool late)
{
    if (range && range->batch.count > 0)
        lanes_tell(share,
                   (struct event){EVENT_RETURNED, .index = range->batch.first,
                                  .count = range->batch.count, .late = late},
                   (struct batch){0});
    range_destroy(range);
}

static void end_run(struct lane *lane, bool late)
{
    send_back(lane->share, lane->current, late);
    lane->current = NULL;
}

static struct record *record_of(struct sim_client *client, uint64_t index)
{
    EXPECT(client->sim, client->records);
    return &client->records[index - client->plan.first];
}

/* The first package of the lane's batch has failed. */
static void send_failure(struct lane *lane, uint32_t cause, bool killed)
{
    struct sim_share *share = lane->share;
    struct batch failed = batch_take(&lane->current->batch, 1);
    struct record *record = record_of(share->client, failed.first);
    if (killed)
        record->kills++;
    else if (record->failures < UINT8_MAX)
        record->failures++;
    lanes_tell(share,
               (struct event){EVENT_FAILURE, .index = failed.first, .cause = cause,
                              .message = share->worker->plan.broken ? "no disk" : "bad input",
                              .killed = killed},
               (struct batch){0});
    batch_release(&failed);
    end_run(lane, false);
    if (share->client->plan.terms.on_error == ON_ERROR_STOP)
        executor_give_back(share, false);
}

static void on_run_over(struct timer *timer)
{
    struct lane *lane = CONTAINER_OF(timer, struct lane, timer);
    struct sim_share *share = lane->share;
    const struct reach reach = reach_by_now(lane);
    if (reach.fate == FATE_DEADLY) {
        share->worker->poisoned = true;
        worker_die(share->worker, REJOIN_NS, false);
        return;
    }
    send_results(lane, reach.count - (reach.fate != FATE_SUCCESS));
    if (reach.fate == FATE_SUCCESS) {
        const bool overflow = lane->current->batch.count > 0;
        end_run(lane, true);
        if (overflow)
            executor_give_back(share, true);
    } else {
        send_failure(lane, reach.fate == FATE_CRASH ? CAUSE_SIGNAL : CAUSE_ERROR, false);
    }
    if (reach.fate == FATE_CRASH)
        lane_end(lane);
    lanes_settle(share->worker);
}

static void time_run(struct lane *lane)
{
    lane->timer.fire = on_run_over;
    timer_set(&lane->share->worker->sim->timeline, &lane->timer,
              lane->started_ns + reach_within(lane, NEVER).ns);
}

void executor_kill(struct lane *lane)
{
    const uint64_t done = reach_by_now(lane).count - 1;
    if (record_of(lane->share->client, lane->current->batch.first + done)->kills == 2)
        return; /* a third time would rightly count against the package */
    send_results(lane, done);
    send_failure(lane, CAUSE_SIGNAL, true);
    lane_end(lane);
}

void executor_lose_device(struct lane *lane)
{
    end_run(lane, false);
    lane_end(lane);
}

void executor_give_back(struct sim_share *share, bool late)
{
    LIST_EACH (struct lane, lane, &share->lanes, node) {
        struct range *rest = lane->current;
        const uint64_t started = rest ? reach_by_now(lane).count : 0;
        if (rest && started < rest->batch.count) {
            lane->current = must(range_take(rest, (uint32_t)started));
            send_back(share, rest, late);
            time_run(lane);
        }
        send_back(share, lane->next, late);
        lane->next = NULL;
    }
    LIST_EACH (struct range, range, &share->queue, node)
        send_back(share, range, late);
}

static uint64_t first_deadline(const struct sim_share *share)
{
    uint64_t deadline_ns = NEVER;
    LIST_EACH (struct range, range, &share->queue, node)
        deadline_ns = MIN(deadline_ns, range->deadline_ns);
    LIST_EACH (struct lane, lane, &share->lanes, node) {
        if (lane->next)
            deadline_ns = MIN(deadline_ns, lane->next->deadline_ns);
        if (lane->current && lane->current->batch.count > 1)
            deadline_ns = MIN(deadline_ns, lane->current->deadline_ns);
    }
    return deadline_ns;
}

void executor_on_patience(struct timer *timer)
{
    struct sim_share *share = CONTAINER_OF(timer, struct sim_share, patience);
    LIST_EACH (struct lane, lane, &share->lanes, node)
        if (lane->current && reach_by_now(lane).count == lane->current->batch.count)
            lane->current->deadline_ns = NEVER;
    if (first_deadline(share) <= sim_now(share->worker->sim))
        executor_give_back(share, true);
    lanes_settle(share->worker);
}

static struct range *take_batch(struct sim_share *share)
{
    return list_empty(&share->queue) ? NULL : range_take(RANGES_FRONT(&share->queue), UINT32_MAX);
}

void executor_feed(struct sim_share *share)
{
    struct sim *sim = share->worker->sim;
    LIST_EACH (struct lane, lane, &share->lanes, node) {
        if (!lane->ready || lane->current)
            continue;
        lane->current = lane->next ? lane->next : take_batch(share);
        lane->next = NULL;
        lane->started_ns = sim_now(sim);
        if (lane->current)
            time_run(lane);
    }
    LIST_EACH (struct lane, lane, &share->lanes, node)
        if (lane->ready && !lane->next)
            lane->next = take_batch(share);
    timer_set(&sim->timeline, &share->patience, first_deadline(share));
}

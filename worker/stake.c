/* A share on its worker: keeps as many lanes as were granted, and deals packages out to them. */
#include "worker/state.h"

#include "common/alloc.h"

#include <signal.h>
#include <stdlib.h>

/* How long the packages of a cancelled job have to end by themselves. */
#define ABORT_NS (50 * MS_NS)

struct stake *stake_find(const struct worker_rank *worker, uint64_t id)
{
    struct stake *stake;
    HASH_FIND(hh, worker->stakes, &id, sizeof id, stake);
    return stake;
}

void stake_changed(struct stake *stake)
{
    hub_defer(stake->worker->hub, &stake->update);
}

void stake_destroy(struct stake *stake)
{
    LIST_EACH (struct lane, lane, &stake->lanes, node)
        lane_destroy(lane);
    ranges_clear(&stake->queue);
    report_fini(stake);
    list_remove(&stake->update.node);
    HASH_DEL(stake->worker->stakes, stake);
    free(stake);
}

void stake_requeue(struct stake *stake, struct range *range)
{
    if (!range)
        return;
    stake->queued += range->batch.count;
    ranges_insert(&stake->queue, range);
    worker_tick_by(stake->worker, range->deadline_ns);
    stake_changed(stake);
}

void stake_give_back(struct stake *stake, bool late)
{
    LIST_EACH (struct lane, lane, &stake->lanes, node)
        lane_take_back(lane, late);
    LIST_EACH (struct range, range, &stake->queue, node) {
        report_returned(stake, &range->batch, late);
        range_destroy(range);
    }
    stake->queued = 0;
}

static uint32_t live_lanes(const struct stake *stake)
{
    uint32_t live = 0;
    LIST_EACH (struct lane, lane, &stake->lanes, node)
        live += !lane_is_ending(lane);
    return live;
}

/* Another device may work where this one did not. More lanes on cores will not. */
void stake_fault(struct stake *stake, const struct lane *lane, const char *fault)
{
    uint64_t *avoid = &stake->guest->avoid[stake->variant];
    *avoid |= placement_devices(lane->placement);
    uint32_t most = live_lanes(stake) - !lane_is_ending(lane);
    if (stake->needs.milli_gpus)
        most = MAX(most, placement_capacity(stake->worker->inventory, &stake->needs, *avoid));
    stake->granted = MIN(stake->granted, most);
    report_lanes(stake, fault, most);
    stake_changed(stake);
}

/* Lanes that are not ready go first, then those that are idle. Returns whether too many remain. */
static bool fit_lanes(struct stake *stake)
{
    uint32_t live = live_lanes(stake);
    for (int ready = 0; ready <= 1; ready++) {
        LIST_EACH (struct lane, lane, &stake->lanes, node) {
            if (live > stake->granted && !lane_is_ending(lane) && lane->run_count == 0 &&
                (lane->state == LANE_READY) == ready) {
                lane_close(lane);
                live--;
            }
        }
    }
    while (live < stake->granted && lane_create(stake))
        live++;
    LIST_EACH (struct lane, lane, &stake->lanes, node)
        lane_proceed(lane);
    return live > stake->granted;
}

/* Every lane gets a first batch before any gets a second. */
static void feed_lanes(struct stake *stake)
{
    for (unsigned depth = 0; depth < CLAIM_SLOTS; depth++) {
        LIST_EACH (struct lane, lane, &stake->lanes, node) {
            if (stake->queued == 0)
                return;
            if (lane->state != LANE_READY || lane->run_count != depth)
                continue;
            struct range *range = must(range_take(RANGES_FRONT(&stake->queue), stake->lane_count));
            stake->queued -= range->batch.count;
            lane_run(lane, range);
        }
    }
}

/* Results are also the request for more, so they do not wait once a lane has run dry. */
static bool outbox_is_due(const struct stake *stake)
{
    uint32_t ready = 0;
    LIST_EACH (struct lane, lane, &stake->lanes, node) {
        if (lane->state == LANE_READY && lane->run_count == 0)
            return true;
        ready += lane->state == LANE_READY;
    }
    return 4 * stake->outbox_pieces >= ready;
}

static void on_update(struct chore *chore)
{
    struct stake *stake = CONTAINER_OF(chore, struct stake, update);
    const bool surplus = fit_lanes(stake);
    if ((stake->granted == 0 || stake->warned) && stake->queued > 0)
        stake_give_back(stake, false);
    if (!surplus && guest_may_print(stake->guest))
        feed_lanes(stake);
    if (outbox_is_due(stake))
        report_flush(stake);
    report_lanes(stake, NULL, 0);
    if (stake->over && list_empty(&stake->lanes))
        stake_destroy(stake);
}

static struct stake *stake_create(struct guest *guest, const Wire__Grant *grant)
{
    struct stake *stake = must_alloc(1, sizeof *stake);
    stake->id = grant->share;
    stake->worker = guest->worker;
    stake->guest = guest;
    stake->variant = grant->variant;
    stake->needs = job_needs(guest->spec, grant->variant);
    stake->update.run = on_update;
    list_init(&stake->lanes);
    list_init(&stake->queue);
    report_init(stake);
    HASH_ADD(hh, guest->worker->stakes, id, sizeof stake->id, stake);
    return stake;
}

bool stake_on_grant(struct worker_rank *worker, const Wire__Grant *grant)
{
    struct guest *guest = guest_find(worker, grant->job);
    if (!guest || grant->variant >= guest->spec->n_variants)
        return false;
    struct stake *stake = stake_find(worker, grant->share);
    if (!stake)
        stake = stake_create(guest, grant);
    stake->serial = grant->serial;
    stake->granted = grant->lanes;
    stake->over = grant->lanes == 0;
    if (grant->recall || stake->over)
        stake_give_back(stake, false);
    if (grant->abort)
        LIST_EACH (struct lane, lane, &stake->lanes, node)
            if (lane->run_count > 0)
                lane_set_deadline(lane, ABORT_NS);
    stake_changed(stake);
    return true;
}

bool stake_on_packages(struct stake *stake, const struct incoming *incoming)
{
    const Wire__Packages *packages = incoming->frame->packages;
    struct batch batch;
    if (!stake || !incoming_batch(incoming, packages->first, packages->count, &batch))
        return false;
    struct range *range = must(range_create(batch));
    range->history.attempts = packages->attempt;
    range->deadline_ns = clock_now_ns() + packages->patience_ns;
    stake->lane_count = MAX(packages->lane_count, 1);
    stake_requeue(stake, range);
    return true;
}

void stake_tick(struct stake *stake, uint64_t now_ns)
{
    uint64_t patience_ns = UINT64_MAX;
    LIST_EACH (struct range, range, &stake->queue, node)
        patience_ns = MIN(patience_ns, range->deadline_ns);
    LIST_EACH (struct lane, lane, &stake->lanes, node) {
        lane_tick(lane, now_ns);
        patience_ns = MIN(patience_ns, lane_patience_ns(lane));
    }
    if (patience_ns <= now_ns)
        stake_give_back(stake, true);
    else
        worker_tick_by(stake->worker, patience_ns);
}

/* A queued signal is how the built-in executor tells a warning from a cancellation. */
void stake_warn(struct stake *stake)
{
    stake->warned = true;
    stake_give_back(stake, false);
    LIST_EACH (struct lane, lane, &stake->lanes, node)
        if (lane->run_count > 0)
            sigqueue(executor_pid(lane->executor), (int)stake->guest->spec->warn_signal,
                     (union sigval){0});
}

/* Shares: the lanes that a job has on a worker, and what the worker says of them.
 *
 * Resources are taken when lanes are granted, and are free again only when the worker has confirmed
 * that the lanes are gone. */
#include "broker/core/internal.h"

#include <stdlib.h>

/* Both grow with what it costs to start a lane again. */
#define IDLE_GRACE_NS (10 * MS_NS)
#define TURN_NS (200 * MS_NS)

#define BOOKMARK_PROBES 8

static uint64_t vacant_lanes(const struct share *share)
{
    return share_placed(share) - MIN(share_placed(share), share->batches);
}

/* Every change to a share's counts stands between these two. */
static void uncount(struct scheduler *scheduler, struct share *share)
{
    quota_count(scheduler, share->job, -(int64_t)share->lanes, -(int64_t)share->held);
    struct variant *variant = share->variant;
    variant->lanes -= share->lanes;
    variant->active -= share_active(share);
    variant->vacant -= vacant_lanes(share);
    variant->outstanding -= share->outstanding;
    share->job->cores -= (uint64_t)share_placed(share) * variant->needs.cores;
    share->job->outstanding -= share->outstanding;
    share->worker->outstanding -= share->outstanding;
    share->worker->used = resources_minus(share->worker->used, &variant->needs, share->held);
}

static void count(struct scheduler *scheduler, struct share *share)
{
    struct variant *variant = share->variant;
    struct worker *worker = share->worker;
    quota_count(scheduler, share->job, share->lanes, share->held);
    variant->lanes += share->lanes;
    variant->active += share_active(share);
    variant->vacant += vacant_lanes(share);
    variant->outstanding += share->outstanding;
    share->job->cores += (uint64_t)share_placed(share) * variant->needs.cores;
    share->job->outstanding += share->outstanding;
    worker->outstanding += share->outstanding;
    worker->used = resources_plus(worker->used, &variant->needs, share->held);
    list_keep(&scheduler->roomy, &worker->in_roomy, worker->up && worker_free(worker).cores > 0);
    share_refile(scheduler, share);
}

void share_refile(struct scheduler *scheduler, struct share *share)
{
    struct variant *variant = share->variant;
    const uint64_t active = share_active(share);
    const bool feedable = !share->worker->isolator;
    const bool starved = feedable && share->batches < active;
    if (starved && !list_linked(&share->in_idle))
        share->idle_since_ns = scheduler->now_ns;
    list_keep(&scheduler->idle_shares, &share->in_idle, starved);
    list_keep(&variant->starved, &share->in_starved, starved);
    const uint64_t batch = pace_batch(share->job, variant);
    const uint64_t wanted = active * batch * pace_depth(share->job, variant);
    list_keep(&variant->hungry, &share->in_hungry,
              feedable && !share->stalled && share->outstanding + batch <= wanted);
}

bool share_has_idled(const struct scheduler *scheduler, const struct share *share)
{
    return list_linked(&share->in_idle) && job_runnable(share->job) == 0 &&
           scheduler->now_ns - share->idle_since_ns >=
               IDLE_GRACE_NS + 2 * share->variant->startup_ns;
}

bool share_frees_soon(const struct share *share)
{
    return share->batches < share->lanes ||
           (pace_depth(share->job, share->variant) > 1 && !share->stalled);
}

bool share_has_had_turn(const struct scheduler *scheduler, const struct share *share)
{
    return share->ready > 0 &&
           scheduler->now_ns - share->granted_ns >= TURN_NS + 20 * share->variant->startup_ns;
}

struct share *share_find(const struct worker *worker, const struct variant *variant)
{
    LIST_EACH (struct share, share, &worker->shares, in_worker)
        if (share->variant == variant && share->lanes > 0)
            return share;
    return NULL;
}

struct share *share_create(struct scheduler *scheduler, struct job *job, struct variant *variant,
                           struct worker *worker)
{
    struct share *share = must_alloc(1, sizeof *share);
    share->id = scheduler->next_share++;
    share->job = job;
    share->variant = variant;
    share->worker = worker;
    list_init(&share->ranges);
    list_add(&job->shares, &share->in_job);
    list_add(&worker->shares, &share->in_worker);
    HASH_ADD(hh, scheduler->shares, id, sizeof share->id, share);
    return share;
}

void share_resize(struct scheduler *scheduler, struct share *share, uint32_t lanes)
{
    uncount(scheduler, share);
    if (lanes > share->lanes)
        share->granted_ns = scheduler->now_ns;
    else
        share->unplaced -= MIN(share->unplaced, share->lanes - lanes);
    share->lanes = lanes;
    share->held = MAX(share->held, lanes);
    count(scheduler, share);
    quota_changed(scheduler, share->job);
    share->serial += !list_linked(&share->in_dirty);
    list_add(&scheduler->dirty_shares, &share->in_dirty);
}

void share_send_grant(struct scheduler *scheduler, struct share *share)
{
    if (!list_linked(&share->in_dirty))
        return;
    list_remove(&share->in_dirty);
    emit(scheduler, (struct action){
                        .kind = ACTION_GRANT,
                        .worker = share->worker->id,
                        .job = share->job->id,
                        .share = share->id,
                        .grant = {(uint32_t)(share->variant - share->job->variants), share->lanes,
                                  share->serial, share->recall, share->abort},
                    });
    share->recall = false;
}

void share_destroy(struct scheduler *scheduler, struct share *share)
{
    uncount(scheduler, share);
    share->lanes = share->held = share->ready = share->unplaced = 0;
    share->batches = share->outstanding = 0;
    feed_end_isolation(scheduler, share);
    count(scheduler, share);
    job_changed(scheduler, share->job);
    worker_changed(scheduler, share->worker);
    quota_changed(scheduler, share->job);
    ranges_clear(&share->ranges);
    list_remove(&share->in_job);
    list_remove(&share->in_worker);
    list_remove(&share->in_dirty);
    HASH_DEL(scheduler->shares, share);
    free(share);
}

static struct range **bookmark_at(struct share *share, uint64_t first, unsigned probe)
{
    const uint64_t hash = first * UINT64_C(0x9e3779b97f4a7c15) >> (64 - SHARE_BOOKMARK_BITS);
    return &share->bookmarks[hash ^ probe];
}

/* Does nothing if no place for `first` holds `from`. */
static void swap_bookmark(struct share *share, uint64_t first, const struct range *from,
                          struct range *to)
{
    for (unsigned probe = 0; probe < BOOKMARK_PROBES; probe++) {
        if (*bookmark_at(share, first, probe) == from) {
            *bookmark_at(share, first, probe) = to;
            return;
        }
    }
}

static struct range *find_range(struct share *share, uint64_t index)
{
    for (unsigned probe = 0; probe < BOOKMARK_PROBES; probe++) {
        struct range *range = *bookmark_at(share, index, probe);
        if (range && range->batch.first == index)
            return range;
    }
    return ranges_find(&share->ranges, index);
}

void share_put(struct scheduler *scheduler, struct share *share, struct range *range,
               uint32_t lane_count)
{
    uncount(scheduler, share);
    share->outstanding += range->batch.count;
    for (struct range *part = NULL; part != range; share->batches++) {
        part = must(range_take(range, lane_count));
        ranges_insert(&share->ranges, part);
        swap_bookmark(share, part->batch.first, NULL, part);
    }
    count(scheduler, share);
}

struct range *share_take(struct scheduler *scheduler, struct share *share, uint64_t index,
                         uint64_t most)
{
    struct range *range = find_range(share, index);
    if (!range)
        return NULL;
    swap_bookmark(share, range->batch.first, range, NULL);
    uncount(scheduler, share);
    share->batches += (index > range->batch.first) + (most < batch_end(&range->batch) - index) - 1;
    range = must(range_cut(range, index, most));
    share->outstanding -= range->batch.count;
    count(scheduler, share);
    return range;
}

static void on_lanes(struct scheduler *scheduler, struct share *share, const struct event *event)
{
    uncount(scheduler, share);
    share->ready = event->lanes.ready;
    if (event->lanes.serial == share->serial) {
        if (share->unplaced > 0)
            share->granted_ns = scheduler->now_ns;
        share->held = MAX(share->lanes, MIN(share->held, event->lanes.held));
        share->unplaced = share->lanes - MIN(share->lanes, event->lanes.held);
    }
    count(scheduler, share);
    quota_changed(scheduler, share->job);
    if (event->lanes.startup_ns)
        share->variant->startup_ns = event->lanes.startup_ns;
    if (event->message)
        faults_add(scheduler, share, event->lanes.most, event->message);
    else
        faults_tell(scheduler, share);
}

/* A worker merges neighbouring results, so they may answer several ranges. */
static void on_results(struct scheduler *scheduler, struct share *share, const struct event *event)
{
    struct job *job = share->job;
    const struct batch *results = event->batch;
    pace_observe(&share->variant->package_ns, (double)event->busy_ns / results->count);
    pace_observe(&job->result_weight, (double)batch_weight(results) / results->count);
    share->stalled = false;
    uint64_t end = results->first;
    for (struct range *range;
         end < batch_end(results) &&
         (range = share_take(scheduler, share, end, batch_end(results) - end));) {
        end = batch_end(&range->batch);
        job_retire(job, range);
    }
    if (end == results->first)
        return;
    const struct batch batch =
        batch_part(results, results->first, (uint32_t)(end - results->first));
    job->result_bytes += batch_weight(&batch);
    job->done += batch.count;
    share->variant->done += batch.count;
    share->worker->done += batch.count;
    emit(scheduler, (struct action){ACTION_RESULTS, share->worker->id, job->id, .batch = batch});
    trust_success(scheduler, share, &batch);
}

static void on_failure(struct scheduler *scheduler, struct share *share, const struct event *event)
{
    share->stalled = false;
    struct range *range = share_take(scheduler, share, event->index, 1);
    if (range)
        blame_failure(scheduler, share, range, event);
}

static void on_returned(struct scheduler *scheduler, struct share *share, const struct event *event)
{
    if (event->late) {
        share->stalled = true;
        pace_overrun(share->variant);
    }
    uint64_t index = event->index, left = event->count;
    for (struct range *range; left > 0 && (range = share_take(scheduler, share, index, left));) {
        index += range->batch.count;
        left -= range->batch.count;
        job_requeue(share->job, range);
    }
}

void share_on_event(struct scheduler *scheduler, struct share *share, const struct event *event)
{
    job_changed(scheduler, share->job);
    worker_changed(scheduler, share->worker);
    if (share->worker->isolator)
        job_changed(scheduler, share->worker->isolator->job);
    if (event->kind == EVENT_LANES)
        on_lanes(scheduler, share, event);
    else if (event->kind == EVENT_RESULTS)
        on_results(scheduler, share, event);
    else if (event->kind == EVENT_FAILURE)
        on_failure(scheduler, share, event);
    else
        on_returned(scheduler, share, event);
    if (share->held == 0 && share->outstanding == 0)
        share_destroy(scheduler, share);
}

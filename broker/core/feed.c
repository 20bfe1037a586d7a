/* Which packages go to which share: always the lowest indices, first to lanes that have nothing,
 * fast ones before slow ones, and then as prefetch. */
#include "broker/core/internal.h"

/* Less work than this is not worth splitting between lanes. */
#define SPLIT_NS (50.0 * US_NS)

static void assign(struct scheduler *scheduler, struct share *share, struct range *range,
                   uint32_t lane_count)
{
    struct job *job = share->job;
    share_send_grant(scheduler, share);
    emit(scheduler,
         (struct action){
             .kind = ACTION_ASSIGN,
             .worker = share->worker->id,
             .job = job->id,
             .share = share->id,
             .batch = batch_ref(&range->batch),
             .assign = {lane_count, range->history.attempts, pace_patience_ns(job, share->variant)},
         });
    share_put(scheduler, share, range, lane_count);
}

/* A full batch, unless the packages that are left should be spread thinner. */
static uint32_t lane_count_for(const struct job *job, const struct variant *variant)
{
    if (variant->package_ns == 0)
        return 1;
    double rate = 0;
    for (unsigned v = 0; v < job->variant_count; v++)
        if (job->variants[v].package_ns != 0)
            rate += (double)job->variants[v].active / job->variants[v].package_ns;
    const double even = (double)job->pending_count / rate / variant->package_ns;
    const double count = MAX(even, SPLIT_NS / variant->package_ns);
    return (uint32_t)MAX(1, MIN(count, pace_batch(job, variant)));
}

/* Gives a batch to each of `lanes`, which have `queued` packages each. False if the next share
 * would get nothing either. */
static bool feed_share(struct scheduler *scheduler, struct share *share, uint64_t lanes,
                       double queued, uint64_t most)
{
    struct job *job = share->job;
    const struct variant *variant = share->variant;
    const uint32_t lane_count = lane_count_for(job, variant);
    if (!worker_has_time(scheduler, share->worker, job, variant, queued + 1)) {
        if (queued == 0)
            share_resize(scheduler, share, 0);
        return queued == 0;
    }
    const uint64_t allowed = pace_allowance(job, variant, queued, lane_count);
    uint64_t left = MIN(MIN(lanes * lane_count, most), MIN(allowed, job_runnable(job)));
    const bool any = left > 0;
    const uint64_t barrier = trust_barrier(job);
    for (struct range *range;
         left > 0 && (range = RANGES_FRONT(&job->pending)) && range->batch.first < barrier;) {
        const uint64_t count = MIN(MIN(left, barrier - range->batch.first), LIMIT_BATCH_COUNT);
        range = must(range_take(range, (uint32_t)count));
        job->pending_count -= range->batch.count;
        left -= range->batch.count;
        assign(scheduler, share, range, lane_count);
    }
    return any;
}

static void feed_starved(struct scheduler *scheduler, struct variant *variant)
{
    for (struct share *share; (share = LIST_FRONT(&variant->starved, struct share, in_starved));)
        if (!feed_share(scheduler, share, share_active(share) - share->batches, 0, UINT64_MAX))
            break;
}

/* The last long packages are not prefetched: they go to whichever lane is free first. */
static void feed_hungry(struct scheduler *scheduler, struct job *job, struct variant *variant)
{
    const uint64_t batch = pace_batch(job, variant), depth = pace_depth(job, variant);
    const bool long_packages = variant->package_ns > MS_NS;
    for (struct share *share; (share = LIST_FRONT(&variant->hungry, struct share, in_hungry));) {
        const uint64_t active = share_active(share), wanted = active * batch * depth;
        const uint64_t kept = long_packages ? MIN(job->pending_count, variant->active) : 0;
        const uint64_t most =
            MIN(wanted - MIN(wanted, share->outstanding), job->pending_count - kept);
        const double queued = (double)share->outstanding / (double)active;
        if (share->outstanding + batch <= wanted &&
            !feed_share(scheduler, share, active, queued, most))
            break;
        list_remove(&share->in_hungry);
        share_refile(scheduler, share);
    }
}

static void set_isolator(struct scheduler *scheduler, struct share *share, bool isolating)
{
    share->job->isolator = share->worker->isolator = isolating ? share : NULL;
    LIST_EACH (struct share, other, &share->worker->shares, in_worker) {
        share_refile(scheduler, other);
        job_changed(scheduler, other->job);
    }
}

void feed_end_isolation(struct scheduler *scheduler, struct share *share)
{
    if (share->worker->isolator == share)
        set_isolator(scheduler, share, false);
}

static void start_isolation(struct scheduler *scheduler, struct job *job)
{
    struct share *best = NULL;
    LIST_EACH (struct share, share, &job->shares, in_job)
        if (share_active(share) > 0 && !share->worker->isolator &&
            (!best || share->worker->outstanding < best->worker->outstanding))
            best = share;
    if (best)
        set_isolator(scheduler, best, true);
}

/* One worker is emptied, and then runs the suspects one at a time. */
static void feed_suspects(struct scheduler *scheduler, struct job *job)
{
    if (job->suspect_count > 0 && !job->isolator)
        start_isolation(scheduler, job);
    struct share *share = job->isolator;
    if (!share || share->outstanding > 0)
        return;
    if (job->suspect_count == 0 || share_placed(share) == 0) {
        set_isolator(scheduler, share, false);
    } else if (share->worker->outstanding == 0 && share->ready > 0) {
        job->suspect_count--;
        assign(scheduler, share, must(range_take(RANGES_FRONT(&job->suspects), 1)), 1);
    }
}

void feed_job(struct scheduler *scheduler, struct job *job)
{
    feed_suspects(scheduler, job);
    if (job->pending_count == 0)
        return;
    const unsigned count = job->variant_count;
    struct variant *order[LIMIT_VARIANTS];
    for (unsigned v = 0; v < count; v++) {
        unsigned place = v;
        for (; place > 0 && pace_faster(&job->variants[v], order[place - 1]); place--)
            order[place] = order[place - 1];
        order[place] = &job->variants[v];
    }
    for (unsigned v = 0; v < count; v++)
        feed_starved(scheduler, order[v]);
    for (unsigned v = 0; v < count; v++)
        feed_hungry(scheduler, job, order[v]);
}

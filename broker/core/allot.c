/* Which job gets how much of a worker.
 *
 * Higher priority goes first; among equals, the job with the fewest cores; among those, the one
 * that has waited longest. Each worker is decided by itself, when something has happened on it, so
 * the cost does not grow with the cluster. A running package is never interrupted: a lane changes
 * hands between packages, and meanwhile the room is promised, so that a large need is not starved.
 */
#include "broker/core/internal.h"

#include <stdlib.h>

struct bid {
    struct job *job;
    struct variant *variant;
};

struct promise {
    struct list node;
    struct bid bid;
};

/* How many more lanes of this kind would have work at once. */
static uint64_t lanes_demanded(const struct job *job, const struct variant *variant)
{
    if (job->state != JOB_RUNNING)
        return 0;
    const uint64_t allowed = pace_allowance(job, variant, 0, 1);
    const uint64_t batch = pace_batch(job, variant);
    uint64_t wanted = (MIN(job_runnable(job), allowed) + batch - 1) / batch;
    wanted += job->suspect_count > 0 && !job->isolator;
    for (unsigned v = 0; v < job->variant_count; v++)
        if (!pace_faster(variant, &job->variants[v]))
            wanted -= MIN(wanted, job->variants[v].vacant);
    return wanted;
}

static uint64_t lanes_wanted(const struct scheduler *scheduler, const struct job *job,
                             const struct variant *variant)
{
    const uint64_t demanded = lanes_demanded(job, variant);
    return demanded ? MIN(demanded, quota_room(scheduler, job)) : 0;
}

static bool deserves_more(struct bid a, struct bid b)
{
    if (a.job == b.job)
        return pace_faster(a.variant, b.variant);
    if (a.job->priority != b.job->priority)
        return a.job->priority > b.job->priority;
    return a.job->cores < b.job->cores;
}

static uint32_t idle_lanes(const struct share *share)
{
    return share_active(share) - (uint32_t)MIN(share_active(share), share->batches);
}

/* A job's surplus counts once on a worker: for its shares with devices, then for the oldest. */
static uint64_t cores_yielded_before(const struct share *share)
{
    const uint32_t milli_gpus = share->variant->needs.milli_gpus;
    uint64_t cores = 0;
    LIST_EACH (struct share, other, &share->worker->shares, in_worker) {
        const struct needs *needs = &other->variant->needs;
        const bool before = needs->milli_gpus != milli_gpus ? needs->milli_gpus > milli_gpus
                                                            : other->id < share->id;
        if (other->job == share->job && before)
            cores += (uint64_t)share_placed(other) * needs->cores;
    }
    return cores;
}

/* How many of a share's lanes would have to give way to a bid. */
static uint64_t lanes_yielded(const struct scheduler *scheduler, const struct share *share,
                              struct bid bid)
{
    const struct job *holder = share->job;
    const struct needs *needs = &share->variant->needs;
    if (share->variant == bid.variant || share == share->worker->isolator)
        return 0;
    const uint64_t idle = share_has_idled(scheduler, share) ? idle_lanes(share) : 0;
    if (holder == bid.job) {
        const bool upgrade = bid.variant->needs.milli_gpus && !needs->milli_gpus &&
                             pace_faster(bid.variant, share->variant);
        return upgrade ? share->lanes : idle;
    }
    if (holder->priority != bid.job->priority)
        return holder->priority < bid.job->priority ? share->lanes : idle;
    if (bid.job->cores == 0 && share_has_had_turn(scheduler, share))
        return share->lanes;
    const uint64_t even = bid.job->cores + bid.variant->needs.cores + cores_yielded_before(share);
    const uint64_t surplus = (holder->cores - MIN(holder->cores, even)) / MAX(needs->cores, 1);
    return MAX(idle, MIN(surplus, share->lanes));
}

/* One pass over a worker. */
struct deal {
    struct scheduler *scheduler;
    struct worker *worker;
    struct resources free;   /* now, and not promised */
    struct resources coming; /* that, and what lanes that are ending will leave */
    struct bid stuck;        /* it has a lane there that the worker cannot place */
};

static bool is_possible(const struct deal *deal, struct bid bid)
{
    const struct needs *needs = &bid.variant->needs;
    const struct share *own = share_find(deal->worker, bid.variant);
    uint64_t lanes = own ? own->lanes : 0;
    LIST_EACH (struct promise, promise, &deal->worker->promises, node)
        lanes += promise->bid.variant == bid.variant;
    const uint64_t wanted = lanes_wanted(deal->scheduler, bid.job, bid.variant);
    if (wanted == 0 || lanes >= worker_capacity(deal->worker, needs) ||
        lanes >= faults_cap(bid.job, deal->worker, bid.variant) ||
        !worker_has_time(deal->scheduler, deal->worker, bid.job, bid.variant, 1))
        return false;
    if ((own && own->unplaced > 0) || (deal->stuck.job && !deserves_more(bid, deal->stuck)))
        return false;
    if (resources_fit(&deal->free, needs) > 0)
        return true;
    if (wanted <= bid.variant->promised)
        return false;
    struct resources room = deal->coming;
    LIST_EACH (struct share, share, &deal->worker->shares, in_worker)
        room = resources_plus(room, &share->variant->needs,
                              lanes_yielded(deal->scheduler, share, bid));
    return resources_fit(&room, needs) > 0;
}

static struct bid best_bid(const struct deal *deal)
{
    struct bid best = {0};
    LIST_EACH (struct job, job, &deal->scheduler->waiting, in_waiting) {
        for (unsigned v = 0; v < job->variant_count; v++) {
            const struct bid bid = {job, &job->variants[v]};
            if ((!best.job || deserves_more(bid, best)) && is_possible(deal, bid))
                best = bid;
        }
    }
    return best;
}

static void resize(struct scheduler *scheduler, struct share *share, uint32_t lanes)
{
    share_resize(scheduler, share, lanes);
    job_changed(scheduler, share->job);
    if (list_linked(&share->job->in_waiting)) {
        list_remove(&share->job->in_waiting);
        list_add(&scheduler->waiting, &share->job->in_waiting);
    }
}

static bool frees_what_is_short(const struct deal *deal, const struct needs *freed,
                                const struct needs *needs)
{
    if (deal->coming.milli_gpus < needs->milli_gpus)
        return freed->milli_gpus > 0;
    return deal->coming.memory < needs->memory ? freed->memory > 0 : freed->cores > 0;
}

static bool is_better_victim(const struct scheduler *scheduler, const struct share *a,
                             const struct share *b)
{
    if (share_has_idled(scheduler, a) != share_has_idled(scheduler, b))
        return share_has_idled(scheduler, a);
    if (a->job->priority != b->job->priority)
        return a->job->priority < b->job->priority;
    return a->job->cores > b->job->cores;
}

/* Takes only a lane that will be free soon; one in a long package is taken when that has ended. */
static bool take_lane(struct deal *deal, struct bid bid)
{
    struct share *victim = NULL;
    LIST_EACH (struct share, share, &deal->worker->shares, in_worker) {
        if (share_frees_soon(share) && lanes_yielded(deal->scheduler, share, bid) > 0 &&
            frees_what_is_short(deal, &share->variant->needs, &bid.variant->needs) &&
            (!victim || is_better_victim(deal->scheduler, share, victim)))
            victim = share;
    }
    if (!victim)
        return false;
    resize(deal->scheduler, victim, victim->lanes - 1);
    deal->coming = resources_plus(deal->coming, &victim->variant->needs, 1);
    return true;
}

/* Returns whether all of it is being made. */
static bool make_room(struct deal *deal, struct bid bid)
{
    while (resources_fit(&deal->coming, &bid.variant->needs) == 0)
        if (!take_lane(deal, bid))
            return false;
    return true;
}

/* Room that is enough by its sum may lie in scraps, on several devices or caches. Then those who
 * would give way to the lane do, one at a time, until the worker has placed it. */
static void gather_scraps(struct deal *deal, struct share *share)
{
    const struct bid bid = {share->job, share->variant};
    if (lanes_demanded(bid.job, bid.variant) == 0) {
        resize(deal->scheduler, share, share_placed(share));
        return;
    }
    list_add(&deal->scheduler->promising, &deal->worker->in_promising);
    if (!deal->stuck.job || deserves_more(bid, deal->stuck))
        deal->stuck = bid;
    if (deal->coming.cores == deal->free.cores)
        take_lane(deal, bid);
}

static void promise_room(struct deal *deal, struct bid bid)
{
    struct promise *promise = must_alloc(1, sizeof *promise);
    promise->bid = bid;
    list_add(&deal->worker->promises, &promise->node);
    list_add(&deal->scheduler->promising, &deal->worker->in_promising);
    bid.variant->promised++;
    bid.job->cores += bid.variant->needs.cores;
}

static void withdraw(struct promise *promise)
{
    promise->bid.variant->promised--;
    promise->bid.job->cores -= promise->bid.variant->needs.cores;
    list_remove(&promise->node);
    free(promise);
}

void allot_forget_worker(struct worker *worker)
{
    LIST_EACH (struct promise, promise, &worker->promises, node)
        withdraw(promise);
    list_remove(&worker->in_promising);
}

static void grant_lane(struct deal *deal, struct bid bid)
{
    struct share *share = share_find(deal->worker, bid.variant);
    if (!share)
        share = share_create(deal->scheduler, bid.job, bid.variant, deal->worker);
    resize(deal->scheduler, share, share->lanes + 1);
}

/* Cores do not stand idle for a lane that has yet to wait for a device. */
static void set_apart(struct deal *deal, struct needs needs)
{
    if (deal->coming.milli_gpus < needs.milli_gpus)
        needs.cores = 0;
    deal->free = resources_minus(deal->free, &needs, 1);
    deal->coming = resources_minus(deal->coming, &needs, 1);
}

/* A worker on which no lane can be had soon, and no core is free, promises nothing: that would only
 * keep the job from asking elsewhere. */
void allot_worker(struct scheduler *scheduler, struct worker *worker)
{
    allot_forget_worker(worker);
    if (!worker->up || list_empty(&scheduler->waiting))
        return;
    struct deal deal = {scheduler, worker, worker_free(worker), worker_free(worker)};
    LIST_EACH (struct share, share, &worker->shares, in_worker)
        deal.coming =
            resources_plus(deal.coming, &share->variant->needs, share->held - share->lanes);
    LIST_EACH (struct share, share, &worker->shares, in_worker)
        if (share->unplaced > 0)
            gather_scraps(&deal, share);
    for (struct bid bid; (bid = best_bid(&deal)).job;) {
        const struct needs *needs = &bid.variant->needs;
        if (resources_fit(&deal.free, needs) > 0)
            grant_lane(&deal, bid);
        else if (make_room(&deal, bid) || deal.coming.cores > 0)
            promise_room(&deal, bid);
        else
            break;
        set_apart(&deal, *needs);
    }
}

static bool wants_lanes(const struct scheduler *scheduler, const struct job *job)
{
    for (unsigned v = 0; v < job->variant_count; v++)
        if (lanes_wanted(scheduler, job, &job->variants[v]) > 0)
            return true;
    return false;
}

/* Lanes that own no cores fit on workers that have none free. */
static void look_for_room(struct scheduler *scheduler, const struct job *job)
{
    if (job->variants[0].needs.per_node) {
        for (uint32_t id = 0; id < scheduler->worker_slots && wants_lanes(scheduler, job); id++)
            if (scheduler->workers[id])
                allot_worker(scheduler, scheduler->workers[id]);
        return;
    }
    LIST_EACH (struct worker, worker, &scheduler->roomy, in_roomy) {
        allot_worker(scheduler, worker);
        if (!wants_lanes(scheduler, job))
            break;
    }
}

/* Room that is free when a job starts to wait must be looked for. Room that comes later marks its
 * worker as changed. */
void allot_consider(struct scheduler *scheduler, struct job *job)
{
    const bool allowed = quota_room(scheduler, job) > 0, was_demanding = job->demanding;
    bool newly = false;
    job->demanding = false;
    for (unsigned v = 0; v < job->variant_count; v++) {
        struct variant *variant = &job->variants[v];
        const bool demanding = lanes_demanded(job, variant) > 0;
        job->demanding |= demanding;
        newly |= demanding && allowed && !variant->wanting;
        variant->wanting = demanding && allowed;
    }
    list_keep(&scheduler->waiting, &job->in_waiting, job->demanding && allowed);
    if (was_demanding && !job->demanding)
        quota_changed(scheduler, job);
    if (newly)
        look_for_room(scheduler, job);
}

void allot_reset(struct scheduler *scheduler, struct job *job)
{
    bool promised = false;
    for (unsigned v = 0; v < job->variant_count; v++) {
        job->variants[v].wanting = false;
        promised |= job->variants[v].promised > 0;
    }
    job_changed(scheduler, job);
    if (!promised)
        return;
    LIST_EACH (struct worker, worker, &scheduler->promising, in_promising) {
        allot_forget_worker(worker);
        worker_changed(scheduler, worker);
    }
}

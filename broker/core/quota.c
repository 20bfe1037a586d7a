/* Limits on how many lanes run at once: a job's own, and the pools of things such as licences that
 * jobs share. A lane holds its part until its worker has confirmed that it is gone.
 *
 * A pool is shared as cores are: by priority, then evenly, then in turns. */
#include "broker/core/internal.h"

static bool uses(const struct scheduler *scheduler, const struct job *job, const struct pool *pool)
{
    return job->pools >> (pool - scheduler->pools) & 1;
}

void scheduler_add_pool(struct scheduler *scheduler, uint32_t count)
{
    scheduler->pools[scheduler->pool_count++] = (struct pool){count};
}

static uint64_t own_room(const struct job *job)
{
    return job->most_lanes ? job->most_lanes - MIN(job->most_lanes, job->held_lanes) : UINT64_MAX;
}

static bool asks(const struct job *job)
{
    return job->demanding && own_room(job) > 0;
}

static bool goes_before(const struct job *a, const struct job *b)
{
    if (a->priority != b->priority)
        return a->priority > b->priority;
    if (a->lanes != b->lanes)
        return a->lanes < b->lanes;
    return a->yielded_ns != b->yielded_ns ? a->yielded_ns < b->yielded_ns : a->id < b->id;
}

/* One is left for each job that goes before this one. */
uint64_t quota_room(const struct scheduler *scheduler, const struct job *job)
{
    uint64_t room = own_room(job);
    for (unsigned p = 0; p < scheduler->pool_count; p++) {
        const struct pool *pool = &scheduler->pools[p];
        if (!uses(scheduler, job, pool))
            continue;
        uint64_t left = pool->count - MIN(pool->count, pool->held);
        LIST_EACH (struct job, other, &scheduler->pooling, in_pooling)
            left -=
                left > 0 && uses(scheduler, other, pool) && asks(other) && goes_before(other, job);
        room = MIN(room, left);
    }
    return room;
}

void quota_count(struct scheduler *scheduler, struct job *job, int64_t lanes, int64_t held)
{
    job->lanes += (uint64_t)lanes;
    job->held_lanes += (uint64_t)held;
    for (unsigned p = 0; p < scheduler->pool_count; p++) {
        if (uses(scheduler, job, &scheduler->pools[p])) {
            scheduler->pools[p].granted += (uint64_t)lanes;
            scheduler->pools[p].held += (uint64_t)held;
        }
    }
}

void quota_changed(struct scheduler *scheduler, const struct job *job)
{
    if (job->pools)
        LIST_EACH (struct job, other, &scheduler->pooling, in_pooling)
            if (other != job && other->pools & job->pools)
                job_changed(scheduler, other);
}

static bool gives_way(const struct scheduler *scheduler, const struct share *share,
                      const struct job *asker)
{
    const struct job *holder = share->job;
    if (share->lanes == 0 || share == holder->isolator || !share_frees_soon(share))
        return false;
    if (share_has_idled(scheduler, share) || holder->priority != asker->priority)
        return share_has_idled(scheduler, share) || holder->priority < asker->priority;
    return holder->lanes > asker->lanes + 1 ||
           (asker->lanes == 0 && share_has_had_turn(scheduler, share));
}

static void contest(struct scheduler *scheduler, const struct pool *pool)
{
    struct job *asker = NULL;
    LIST_EACH (struct job, job, &scheduler->pooling, in_pooling)
        if (uses(scheduler, job, pool) && asks(job) && (!asker || goes_before(job, asker)))
            asker = job;
    struct share *victim = NULL;
    LIST_EACH (struct job, job, &scheduler->pooling, in_pooling)
        if (asker && job != asker && uses(scheduler, job, pool))
            LIST_EACH (struct share, share, &job->shares, in_job)
                if (gives_way(scheduler, share, asker) &&
                    (!victim || goes_before(victim->job, job)))
                    victim = share;
    if (!victim)
        return;
    victim->job->yielded_ns = scheduler->now_ns;
    share_resize(scheduler, victim, victim->lanes - 1);
    job_changed(scheduler, victim->job);
}

void quota_decide(struct scheduler *scheduler)
{
    for (struct pool *pool = scheduler->pools; pool < scheduler->pools + scheduler->pool_count;
         pool++)
        if (pool->granted >= pool->count)
            contest(scheduler, pool);
}

bool quota_is_contested(const struct scheduler *scheduler)
{
    return scheduler->pooling.next != scheduler->pooling.prev;
}

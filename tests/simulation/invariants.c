/* What must hold of the scheduler's state after every step. */
#include "tests/simulation/simulation.h"

#include "common/alloc.h"

#include <stdlib.h>

/* Everything that the scheduler holds of one job. */
struct census {
    struct sim *sim;
    struct stretch *places;
    size_t count, capacity;
    uint64_t bytes;
};

static uint64_t note(struct census *census, const struct range *range)
{
    if (census->count == census->capacity) {
        census->capacity = 2 * census->capacity + 32;
        census->places =
            must(reallocarray(census->places, census->capacity, sizeof *census->places));
    }
    EXPECT(census->sim, range->batch.count > 0);
    census->places[census->count++] = (struct stretch){range->batch.first, range->batch.count};
    census->bytes += batch_weight(&range->batch);
    return range->batch.count;
}

static uint64_t note_all(struct census *census, const struct list *ranges)
{
    uint64_t count = 0, end = 0;
    LIST_EACH (struct range, range, ranges, node) {
        EXPECT(census->sim, range->batch.first >= end);
        end = batch_end(&range->batch);
        count += note(census, range);
    }
    return count;
}

static int by_first(const void *a, const void *b)
{
    const uint64_t left = ((const struct stretch *)a)->first;
    const uint64_t right = ((const struct stretch *)b)->first;
    return (left > right) - (left < right);
}

static uint64_t count_below(uint64_t first, uint64_t count, uint64_t limit)
{
    return MIN(first + count, limit) - MIN(first, limit);
}

/* The places do not overlap, hold only open packages, and hold all of those below the limit. */
static void check_places(struct census *census, const struct list *open, uint64_t limit)
{
    if (census->count > 0)
        qsort(census->places, census->count, sizeof *census->places, by_first);
    uint64_t missing = 0, end = 0;
    LIST_EACH (struct range, range, open, node)
        missing += count_below(range->batch.first, range->batch.count, limit);
    const struct range *range = RANGES_FRONT(open);
    for (size_t i = 0; i < census->count; i++) {
        const struct stretch place = census->places[i];
        EXPECT(census->sim, place.first >= end);
        end = place.first + place.count;
        for (uint64_t index = place.first; index < end; index = batch_end(&range->batch)) {
            while (range && batch_end(&range->batch) <= index)
                range = LIST_AFTER(open, range, struct range, node);
            EXPECT(census->sim, range && range->batch.first <= index);
        }
        missing -= count_below(place.first, place.count, limit);
    }
    EXPECT(census->sim, missing == 0);
}

static void check_held(struct census *census, const struct job *job)
{
    uint64_t all = 0;
    for (const struct trust *trust = job->trusts; trust; trust = trust->hh.next) {
        uint64_t count = 0;
        LIST_EACH (struct failure, held, &trust->held, node)
            count += note(census, held->range);
        EXPECT(census->sim, count == trust->held_count);
        EXPECT(census->sim, list_linked(&trust->in_doubted) == (count > 0));
        all += count;
    }
    EXPECT(census->sim, all == job->held_count);
    EXPECT(census->sim, list_linked(&job->in_doubting) || (!all && list_empty(&job->trials)));
}

static void check_shares(struct census *census, const struct job *job)
{
    struct sim *sim = census->sim;
    uint64_t outstanding = 0, cores = 0;
    for (const struct variant *variant = job->variants;
         variant < job->variants + job->variant_count; variant++) {
        struct variant sum = {0};
        LIST_EACH (struct share, share, &job->shares, in_job) {
            if (share->variant != variant)
                continue;
            const size_t before = census->count;
            EXPECT(sim, note_all(census, &share->ranges) == share->outstanding);
            EXPECT(sim, census->count - before == share->batches);
            EXPECT(sim, share->worker->up && share->unplaced <= share->lanes &&
                            share->lanes <= share->held);
            sum.lanes += share->lanes;
            cores += (uint64_t)share_placed(share) * variant->needs.cores;
            sum.active += share_active(share);
            sum.vacant += share_placed(share) - MIN(share_placed(share), share->batches);
            sum.outstanding += share->outstanding;
        }
        EXPECT(sim, sum.lanes == variant->lanes && sum.active == variant->active);
        EXPECT(sim, sum.vacant == variant->vacant && sum.outstanding == variant->outstanding);
        outstanding += sum.outstanding;
        cores += variant->promised * variant->needs.cores;
    }
    EXPECT(sim, outstanding == job->outstanding && cores == job->cores);
}

/* Results overshoot their window only by those whose size nobody could know: one for each lane, an
 * outsize one, and failures; and by a batch for the package that the client waits for. */
static void check_memory(struct sim_client *client, const struct job *job)
{
    struct sim *sim = client->sim;
    const struct job_plan *plan = &client->plan;
    EXPECT(sim, job->package_bytes <=
                    client->largest_window_bytes + plan->package_bytes + ITEM_OVERHEAD_BYTES);
    client->largest_result_window = MAX(client->largest_result_window, job->result_window);
    const uint64_t unforeseen = (sim->cores + 2) * (plan->result_bytes + ITEM_OVERHEAD_BYTES) +
                                plan->giant_bytes + job->failed * FAILURE_WEIGHT;
    EXPECT(sim, job->result_bytes <= client->largest_result_window + unforeseen + MIB);
    client->peak_bytes = MAX(client->peak_bytes, job->package_bytes + job->result_bytes);
}

static void check_job(struct sim *sim, const struct job *job)
{
    struct sim_client *client = sim->clients[job->id - 1];
    struct census census = {sim};
    EXPECT(sim, note_all(&census, &job->pending) == job->pending_count);
    EXPECT(sim, note_all(&census, &job->suspects) == job->suspect_count);
    check_shares(&census, job);
    check_held(&census, job);
    check_places(&census, &client->open, job->limit);
    EXPECT(sim, census.bytes == job->package_bytes);
    EXPECT(sim, job->state == JOB_RUNNING || census.count == 0);
    EXPECT(sim, !job->isolator || job->isolator->worker->isolator == job->isolator);
    check_memory(client, job);
    free(census.places);
}

static void check_worker(struct sim *sim, const struct worker *worker)
{
    struct resources used = {0};
    uint64_t outstanding = 0;
    LIST_EACH (struct share, share, &worker->shares, in_worker) {
        used.cores += share->held * share->variant->needs.cores;
        used.milli_gpus += share->held * share->variant->needs.milli_gpus;
        used.memory += share->held * share->variant->needs.memory;
        outstanding += share->outstanding;
    }
    const struct worker_plan *plan = &sim->workers[worker->id]->plan;
    EXPECT(sim, memcmp(&used, &worker->used, sizeof used) == 0);
    EXPECT(sim, used.cores <= plan->cores && used.milli_gpus <= plan->gpus * MILLI &&
                    used.memory <= plan->memory);
    EXPECT(sim, outstanding == worker->outstanding);
    EXPECT(sim, list_linked(&worker->in_roomy) == (worker->up && used.cores < plan->cores));
    EXPECT(sim, list_linked(&worker->in_promising) || list_empty(&worker->promises));
}

static void check_quotas(struct sim *sim)
{
    uint64_t pooled = 0;
    for (const struct job *job = sim->scheduler->jobs; job; job = job->hh.next) {
        uint64_t held = 0;
        LIST_EACH (struct share, share, &job->shares, in_job)
            held += share->held;
        EXPECT(sim, held == job->held_lanes && (!job->most_lanes || held <= job->most_lanes));
        pooled += job->pools ? held : 0;
    }
    EXPECT(sim, pooled == sim->scheduler->pools[0].held && pooled <= POOL_COUNT);
}

void check_invariants(struct sim *sim)
{
    const struct scheduler *scheduler = sim->scheduler;
    check_quotas(sim);
    for (const struct job *job = scheduler->jobs; job; job = job->hh.next)
        check_job(sim, job);
    for (uint32_t id = 0; id < scheduler->worker_slots; id++)
        if (scheduler->workers[id])
            check_worker(sim, scheduler->workers[id]);
}

/* Workers: their coming and going, and what fits them. */
#include "broker/core/internal.h"

#include "common/error.h"

#include <stdio.h>
#include <stdlib.h>

struct resources resources_plus(struct resources have, const struct needs *needs, uint64_t lanes)
{
    return (struct resources){have.cores + lanes * needs->cores,
                              have.milli_gpus + lanes * needs->milli_gpus,
                              have.memory + lanes * needs->memory};
}

static struct resources less(struct resources have, struct resources taken)
{
    return (struct resources){have.cores - MIN(have.cores, taken.cores),
                              have.milli_gpus - MIN(have.milli_gpus, taken.milli_gpus),
                              have.memory - MIN(have.memory, taken.memory)};
}

struct resources resources_minus(struct resources have, const struct needs *needs, uint64_t lanes)
{
    return less(have, resources_plus((struct resources){0}, needs, lanes));
}

uint64_t resources_fit(const struct resources *have, const struct needs *needs)
{
    uint64_t lanes = needs->cores ? have->cores / needs->cores : needs->per_node;
    if (needs->milli_gpus)
        lanes = MIN(lanes, have->milli_gpus / needs->milli_gpus);
    if (needs->memory)
        lanes = MIN(lanes, have->memory / needs->memory);
    return lanes;
}

struct resources worker_free(const struct worker *worker)
{
    return less(worker->total, worker->used);
}

static uint64_t largest_group(const struct worker *worker, enum level level)
{
    uint64_t cores = level >= LEVEL_NODE ? worker->total.cores : 0;
    for (size_t i = 0; i < worker->group_count; i++)
        if (worker->groups[i].level == level)
            cores = MAX(cores, worker->groups[i].cores);
    return cores;
}

uint64_t worker_capacity(const struct worker *worker, const struct needs *needs)
{
    if (needs->per_node && (worker->follower || worker->total.cores == 0))
        return 0;
    uint64_t lanes = resources_fit(&worker->total, needs);
    if (needs->milli_gpus && needs->milli_gpus < MILLI)
        lanes = MIN(lanes, worker->total.milli_gpus / MILLI * (MILLI / needs->milli_gpus));
    if (needs->within >= LEVEL_NODE || needs->cores == 1)
        return lanes;
    uint64_t within = 0;
    for (size_t i = 0; i < worker->group_count; i++)
        if (worker->groups[i].level == needs->within)
            within += worker->groups[i].cores / needs->cores;
    return MIN(lanes, within);
}

static struct worker *worker_create(struct scheduler *scheduler, uint32_t id, uint32_t node)
{
    if (id >= scheduler->worker_slots) {
        const uint32_t slots = 2 * id + 1;
        scheduler->workers = must(reallocarray(scheduler->workers, slots, sizeof(void *)));
        while (scheduler->worker_slots < slots)
            scheduler->workers[scheduler->worker_slots++] = NULL;
    }
    for (uint32_t other = 0; other < scheduler->worker_slots; other++) {
        if (scheduler->workers[other]) {
            scheduler->several_nodes |= scheduler->workers[other]->node != node;
            break;
        }
    }
    struct worker *worker = scheduler->workers[id] = must_alloc(1, sizeof *worker);
    worker->id = id;
    worker->node = node;
    list_init(&worker->shares);
    list_init(&worker->promises);
    return worker;
}

static void fail_stranded_jobs(struct scheduler *scheduler)
{
    for (struct job *job = scheduler->jobs; job; job = job->hh.next) {
        inspan_error error;
        faults_check_alive(scheduler, job);
        if (job->state == JOB_RUNNING && fleet_check_fit(scheduler, job, &error) != 0)
            job_abort(scheduler, job, &error);
    }
}

void worker_up(struct scheduler *scheduler, uint32_t id, const struct worker_terms *terms)
{
    struct worker *worker = id < scheduler->worker_slots ? scheduler->workers[id] : NULL;
    if (!worker)
        worker = worker_create(scheduler, id, terms->node);
    free(worker->host);
    free(worker->device_note);
    free(worker->groups);
    worker->host = must_strdup(terms->host);
    worker->device_note = must_strdup(terms->device_note ? terms->device_note : "");
    worker->groups = must_alloc(terms->group_count, sizeof *terms->groups);
    for (size_t i = 0; i < terms->group_count; i++)
        worker->groups[i] = terms->groups[i];
    worker->group_count = terms->group_count;
    const bool shrunk = terms->resources.milli_gpus < worker->total.milli_gpus;
    worker->total = terms->resources;
    worker->follower = terms->follower;
    worker->ends_ns = terms->ends_ns;
    worker->up = true;
    if (worker_free(worker).cores > 0)
        list_add(&scheduler->roomy, &worker->in_roomy);
    worker_changed(scheduler, worker);
    if (shrunk)
        fail_stranded_jobs(scheduler);
}

void worker_lost(struct scheduler *scheduler, struct worker *worker, bool blameless)
{
    worker->up = false;
    list_remove(&worker->in_roomy);
    allot_forget_worker(worker);
    LIST_EACH (struct share, share, &worker->shares, in_worker) {
        for (struct range *range; (range = RANGES_FRONT(&share->ranges));) {
            range = share_take(scheduler, share, range->batch.first, range->batch.count);
            if (blameless)
                job_requeue(share->job, range);
            else
                blame_death(scheduler, share, range);
        }
        share_destroy(scheduler, share);
    }
    for (struct job *job = scheduler->jobs; job; job = job->hh.next)
        if (!job->awaits_workers)
            faults_check_alive(scheduler, job);
}

void worker_destroy(struct worker *worker)
{
    if (!worker)
        return;
    allot_forget_worker(worker);
    free(worker->host);
    free(worker->device_note);
    free(worker->groups);
    free(worker);
}

/* Says which need is too much for every worker, or else that none meets them all. */
static void explain_misfit(const struct scheduler *scheduler, const struct needs *needs, FILE *text)
{
    struct resources most = {0};
    uint64_t most_within = 0;
    const struct worker *noted = NULL;
    for (uint32_t id = 0; id < scheduler->worker_slots; id++) {
        const struct worker *worker = scheduler->workers[id];
        if (!worker)
            continue;
        noted = worker->device_note[0] ? worker : noted;
        most.cores = MAX(most.cores, worker->total.cores);
        most.milli_gpus = MAX(most.milli_gpus, worker->total.milli_gpus);
        most.memory = MAX(most.memory, worker->total.memory);
        most_within = MAX(most_within, largest_group(worker, needs->within));
    }
    const double gpus = (double)needs->milli_gpus / MILLI, gib = (double)needs->memory / GIB;
    if (needs->milli_gpus && most.milli_gpus == 0 && noted)
        fprintf(text, "a GPU, but no worker has one (on %s: %s)", noted->host, noted->device_note);
    else if (needs->milli_gpus && most.milli_gpus == 0)
        fputs("a GPU, but no worker has one", text);
    else if (needs->milli_gpus > most.milli_gpus)
        fprintf(text, "%g GPUs a package, but no worker has more than %u", gpus,
                (unsigned)(most.milli_gpus / MILLI));
    else if (needs->cores > most.cores)
        fprintf(text, "%u cores a package, but the largest worker has %u", needs->cores,
                (unsigned)most.cores);
    else if (needs->memory > most.memory)
        fprintf(text, "%.1f GiB of memory a package, but no worker has more than %.1f GiB", gib,
                (double)most.memory / GIB);
    else if (needs->cores > MAX(most_within, 1))
        fprintf(text, "%u cores within one %s, but no worker has more than %u in one", needs->cores,
                level_name(needs->within), (unsigned)most_within);
    else
        fprintf(text, "%u cores, %g GPUs and %.1f GiB of memory, but no one worker has them all",
                needs->cores, gpus, gib);
}

int fleet_check_fit(const struct scheduler *scheduler, const struct job *job, inspan_error *error)
{
    if (scheduler->worker_slots == 0 || job->awaits_workers)
        return 0;
    for (uint32_t id = 0; id < scheduler->worker_slots; id++)
        for (unsigned v = 0; v < job->variant_count && scheduler->workers[id]; v++)
            if (worker_capacity(scheduler->workers[id], &job->variants[v].needs) > 0)
                return 0;
    char reasons[sizeof error->message] = "";
    FILE *text = must(fmemopen(reasons, sizeof reasons - 1, "w"));
    for (unsigned v = 0; v < job->variant_count; v++) {
        fputs(v ? "; or " : "", text);
        explain_misfit(scheduler, &job->variants[v].needs, text);
    }
    fclose(text);
    return error_set(error, INSPAN_ENOFIT, "the job needs %s", reasons);
}

bool worker_has_time(const struct scheduler *scheduler, const struct worker *worker,
                     const struct job *job, const struct variant *variant, double count)
{
    const double needed_ns =
        (count - 1) * variant->package_ns + MAX(variant->package_ns, (double)job->expected_ns);
    return !worker->ends_ns || (double)scheduler->now_ns + needed_ns < (double)worker->ends_ns;
}

int fleet_check_time(const struct scheduler *scheduler, const struct job *job, inspan_error *error)
{
    bool fits = false;
    for (uint32_t id = 0; id < scheduler->worker_slots && !job->awaits_time; id++) {
        const struct worker *worker = scheduler->workers[id];
        for (unsigned v = 0; v < job->variant_count && worker && worker->up; v++) {
            if (worker_capacity(worker, &job->variants[v].needs) == 0)
                continue;
            if (worker_has_time(scheduler, worker, job, &job->variants[v], 1))
                return 0;
            fits = true;
        }
    }
    return fits ? error_set(error, INSPAN_ESTOPPED,
                            "the allocation ends before another package could finish")
                : 0;
}

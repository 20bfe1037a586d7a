/* Where a job may have lanes. A lane that cannot start, or whose device fails, is its worker's
 * fault and costs no package a retry. A job that faults have left no worker fails. */
#include "broker/core/internal.h"

#include "common/error.h"

#include <stdlib.h>

#define MOST_NOTICES 8

static struct cap *cap_find(const struct job *job, uint32_t worker)
{
    struct cap *cap;
    HASH_FIND(hh, job->caps, &worker, sizeof worker, cap);
    return cap;
}

uint64_t faults_cap(const struct job *job, const struct worker *worker,
                    const struct variant *variant)
{
    if (trust_standing(job, worker) != STANDING_FREE)
        return 0;
    const struct cap *cap = cap_find(job, worker->id);
    return cap ? cap->lanes[variant - job->variants] : UINT32_MAX;
}

bool has_worker_besides(const struct scheduler *scheduler, const struct job *job,
                        const struct trust *node)
{
    for (uint32_t id = 0; id < scheduler->worker_slots; id++) {
        const struct worker *worker = scheduler->workers[id];
        if (!worker || !worker->up || (node && worker->node == node->node))
            continue;
        for (unsigned v = 0; v < job->variant_count; v++)
            if (worker_capacity(worker, &job->variants[v].needs) > 0 &&
                faults_cap(job, worker, &job->variants[v]) > 0)
                return true;
    }
    return false;
}

void faults_check_alive(struct scheduler *scheduler, struct job *job)
{
    if (job->state != JOB_RUNNING || !job->last_fault || !list_empty(&job->trials) ||
        has_worker_besides(scheduler, job, NULL))
        return;
    inspan_error error;
    error_set(&error, INSPAN_ESETUP, "no worker can run the job: %s", job->last_fault);
    job_abort(scheduler, job, &error);
}

void faults_add(struct scheduler *scheduler, struct share *share, uint32_t most, const char *fault)
{
    struct job *job = share->job;
    const struct worker *worker = share->worker;
    struct cap *cap = cap_find(job, worker->id);
    if (!cap) {
        cap = must_alloc(1, sizeof *cap);
        cap->worker = worker->id;
        memset(cap->lanes, 0xff, sizeof cap->lanes);
        HASH_ADD(hh, job->caps, worker, sizeof cap->worker, cap);
    }
    const bool news = !cap->fault || strcmp(cap->fault, fault) != 0;
    free(cap->fault);
    cap->fault = must_strdup(fault);
    cap->lanes[share->variant - job->variants] = most;
    free(job->last_fault);
    job->last_fault = must_format("on %s, %s", worker->host, fault);
    share_resize(scheduler, share, MIN(share->lanes, most));
    allot_reset(scheduler, job);
    faults_check_alive(scheduler, job);
    cap->untold |= news;
    faults_tell(scheduler, share);
}

/* While other lanes there are starting, it is not known yet whether just this one fails. */
void faults_tell(struct scheduler *scheduler, const struct share *share)
{
    const struct job *job = share->job;
    struct cap *cap = cap_find(job, share->worker->id);
    if (!cap || !cap->untold)
        return;
    const bool device = share->variant->needs.milli_gpus > 0;
    const uint32_t most = cap->lanes[share->variant - job->variants];
    if (most == UINT32_MAX || (!device && most > 0 && share->ready == 0))
        return;
    cap->untold = false;
    if (job->error.code == 0 && HASH_COUNT(job->caps) <= MOST_NOTICES)
        notify(scheduler, job, share->worker->id,
               must_format("%s%s is set aside: %s",
                           device ? "a device of "
                           : most ? "a lane of "
                                  : "",
                           share->worker->host, cap->fault));
}

void faults_destroy(struct job *job)
{
    struct cap *next = job->caps;
    HASH_CLEAR(hh, job->caps);
    for (struct cap *cap; (cap = next);) {
        next = cap->hh.next;
        free(cap->fault);
        free(cap);
    }
    free(job->last_fault);
}

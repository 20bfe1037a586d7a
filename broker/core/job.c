/* A job's life, and the packages that wait in it. */
#include "broker/core/internal.h"

#include "common/error.h"

#include <stdlib.h>

void job_open(struct scheduler *scheduler, uint64_t id, const struct job_terms *terms)
{
    struct job *job = must_alloc(1, sizeof *job);
    *job = (struct job){
        .id = id,
        .retries = terms->retries,
        .on_error = terms->on_error,
        .priority = terms->priority,
        .variant_count = terms->variant_count,
        .most_lanes = terms->most_lanes,
        .pools = terms->pools,
        .expected_ns = terms->expected_ns,
        .commands = terms->commands,
        .awaits_workers = terms->awaits_workers,
        .awaits_time = terms->awaits_time,
        .limit = UINT64_MAX,
        .window_packages = FIRST_WINDOW_PACKAGES,
        .window_bytes = FIRST_WINDOW_BYTES,
        .result_window = FIRST_WINDOW_BYTES,
    };
    for (unsigned v = 0; v < job->variant_count; v++) {
        job->variants[v].needs = terms->variants[v];
        list_init(&job->variants[v].starved);
        list_init(&job->variants[v].hungry);
    }
    list_init(&job->pending);
    list_init(&job->suspects);
    list_init(&job->shares);
    list_init(&job->doubted);
    list_init(&job->trials);
    list_keep(&scheduler->pooling, &job->in_pooling, job->pools != 0);
    HASH_ADD(hh, scheduler->jobs, id, sizeof job->id, job);
    job_changed(scheduler, job);
    inspan_error error;
    if (fleet_check_fit(scheduler, job, &error) != 0)
        job_abort(scheduler, job, &error);
    else if (scheduler->draining)
        job_drain(scheduler, job);
}

void job_destroy(struct scheduler *scheduler, struct job *job)
{
    allot_reset(scheduler, job);
    LIST_EACH (struct share, share, &job->shares, in_job)
        share_destroy(scheduler, share);
    trust_destroy(job);
    faults_destroy(job);
    ranges_clear(&job->pending);
    ranges_clear(&job->suspects);
    list_remove(&job->in_waiting);
    list_remove(&job->in_doubting);
    list_remove(&job->in_pooling);
    list_remove(&job->in_dirty);
    HASH_DEL(scheduler->jobs, job);
    free(job);
}

void job_add(struct job *job, const struct batch *batch)
{
    if (job->submitted == 0)
        job->floor = MAX(job->floor, batch->first);
    job->submitted += batch->count;
    job->package_bytes += batch_weight(batch);
    pace_observe(&job->package_weight, (double)batch_weight(batch) / batch->count);
    job_requeue(job, must(range_create(batch_ref(batch))));
}

void job_retire(struct job *job, struct range *range)
{
    job->package_bytes -= MIN(job->package_bytes, batch_weight(&range->batch));
    range_destroy(range);
}

void job_requeue(struct job *job, struct range *range)
{
    if (range->batch.first >= job->limit) {
        job_retire(job, range);
        return;
    }
    if (batch_end(&range->batch) > job->limit) {
        struct range *kept = must(range_take(range, (uint32_t)(job->limit - range->batch.first)));
        job_retire(job, range);
        range = kept;
    }
    const bool suspect = range->history.deaths >= DEATHS_TO_SUSPECT;
    *(suspect ? &job->suspect_count : &job->pending_count) += range->batch.count;
    ranges_insert(suspect ? &job->suspects : &job->pending, range);
}

static void truncate_list(struct job *job, struct list *ranges, uint64_t *count)
{
    for (struct range *last;
         (last = LIST_BACK(ranges, struct range, node)) && batch_end(&last->batch) > job->limit;) {
        *count -= last->batch.count;
        list_remove(&last->node);
        job_requeue(job, last);
    }
}

void job_truncate(struct scheduler *scheduler, struct job *job, uint64_t limit)
{
    if (limit >= job->limit)
        return;
    job->limit = limit;
    truncate_list(job, &job->pending, &job->pending_count);
    truncate_list(job, &job->suspects, &job->suspect_count);
    LIST_EACH (struct share, share, &job->shares, in_job) {
        share->recall = true;
        share_resize(scheduler, share, share->lanes);
    }
    job_changed(scheduler, job);
}

void job_drain(struct scheduler *scheduler, struct job *job)
{
    if (job->state == JOB_RUNNING)
        job_truncate(scheduler, job, 0);
}

static void job_close(struct scheduler *scheduler, struct job *job)
{
    job->state = JOB_CLOSING;
    allot_reset(scheduler, job);
    LIST_EACH (struct share, share, &job->shares, in_job)
        share_resize(scheduler, share, 0);
}

void job_abort(struct scheduler *scheduler, struct job *job, const inspan_error *error)
{
    if (job->state == JOB_FINISHED)
        return;
    if (job->error.code == 0)
        job->error = *error;
    job_truncate(scheduler, job, 0);
    trust_truncate(scheduler, job);
    LIST_EACH (struct share, share, &job->shares, in_job) {
        share->abort = true;
        for (const struct range *range; (range = RANGES_FRONT(&share->ranges));)
            job_retire(job, share_take(scheduler, share, range->batch.first, range->batch.count));
    }
    job_close(scheduler, job);
}

static bool has_work(const struct job *job)
{
    const bool more_to_come = !job->input_ended && job->limit == UINT64_MAX;
    return more_to_come || job->pending_count || job->suspect_count || job->outstanding ||
           job->held_count;
}

void job_advance(struct scheduler *scheduler, struct job *job)
{
    inspan_error error;
    if (job->state == JOB_RUNNING && job->demanding && list_empty(&job->shares) &&
        fleet_check_time(scheduler, job, &error) != 0)
        job_abort(scheduler, job, &error);
    if (job->state == JOB_RUNNING && !has_work(job)) {
        const bool complete = job->input_ended && job->done + job->failed == job->submitted;
        if (scheduler->draining && !complete)
            error_set(&job->error, INSPAN_ESTOPPED, "the cluster was stopped before the job's end");
        job_close(scheduler, job);
    }
    if (job->state == JOB_CLOSING && list_empty(&job->shares)) {
        job->state = JOB_FINISHED;
        emit(scheduler, (struct action){.kind = ACTION_FINISHED,
                                        .job = job->id,
                                        .code = job->error.code,
                                        .message = must_strdup(job->error.message)});
    }
}

/* The package that the client waits for always has credit, or a window that is full of later
 * results would never empty. So has one on trial, since the client may wait for the verdict. */
uint64_t job_runnable(const struct job *job)
{
    const struct range *front = RANGES_FRONT(&job->pending);
    if (!front)
        return 0;
    const uint64_t barrier = trust_barrier(job);
    if (front->batch.first >= barrier)
        return 0;
    const double weight = MAX(job->result_weight, ITEM_OVERHEAD_BYTES);
    const double room =
        (double)job->result_window - (double)job->result_bytes - (double)job->outstanding * weight;
    uint64_t credit = room > 0 ? (uint64_t)(room / weight) + 1 : 0;
    if (front->batch.first <= MAX(job->floor, trust_last_on_trial(job)))
        credit = MAX(credit, MIN(front->batch.count, pace_batch(job, &job->variants[0])));
    return MIN(MIN(credit, job->pending_count), barrier - front->batch.first);
}

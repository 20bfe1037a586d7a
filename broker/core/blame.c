/* What a package's failure costs it. Retries are spent only on its own failures: not when somebody
 * killed its executor, nor when its worker was lost, nor on a node that is set aside. */
#include "broker/core/internal.h"

#include <stdlib.h>

#define FREE_KILLS 2 /* the same package killed more often than this has asked for it */

void convict(struct scheduler *scheduler, struct job *job, struct failure failure)
{
    const uint64_t index = failure.range->batch.first;
    emit(scheduler,
         (struct action){ACTION_FAILURE, failure.worker, job->id, .batch.data = failure.details,
                         .message = failure.message,
                         .failure = {index, failure.cause, failure.range->history.attempts + 1}});
    job->failed++;
    job->result_bytes += FAILURE_WEIGHT + failure.details.size;
    job_retire(job, failure.range);
    job_changed(scheduler, job);
    if (job->on_error == ON_ERROR_STOP)
        job_truncate(scheduler, job, index);
}

void run_again(struct job *job, struct failure failure)
{
    free(failure.message);
    slice_release(&failure.details);
    job_requeue(job, failure.range);
}

void blame_failure(struct scheduler *scheduler, struct share *share, struct range *range,
                   const struct event *event)
{
    struct job *job = share->job;
    const struct failure failure = {.range = range,
                                    .worker = share->worker->id,
                                    .cause = event->cause,
                                    .message = must_strdup(event->message),
                                    .details = event->batch ? slice_ref(&event->batch->data)
                                                            : (struct slice){0}};
    if (event->killed && range->history.kills < FREE_KILLS) {
        range->history.kills++;
        run_again(job, failure);
    } else if (trust_standing(job, share->worker) == STANDING_SET_ASIDE) {
        run_again(job, failure);
    } else if (range->history.attempts < job->retries) {
        range->history.attempts++;
        run_again(job, failure);
    } else if (scheduler->several_nodes) {
        trust_failure(scheduler, share, failure);
    } else {
        convict(scheduler, job, failure);
    }
}

/* A suspect only ever runs alone. */
void blame_death(struct scheduler *scheduler, struct share *share, struct range *range)
{
    struct job *job = share->job;
    if (range->history.deaths++ < DEATHS_TO_SUSPECT) {
        job_requeue(job, range);
        return;
    }
    const uint64_t index = range->batch.first;
    convict(scheduler, job,
            (struct failure){.range = range,
                             .worker = share->worker->id,
                             .cause = CAUSE_WORKER,
                             .message = must_strdup("it took its worker down, also when it ran "
                                                    "there alone")});
    trust_dismiss(scheduler, job, index);
}

/* Whose fault a failure is.
 *
 * A lane that cannot start is its worker's fault. A package's last failure is held until its node
 * next succeeds, since a broken node fails everything. If the node fails several in a row, or has
 * never succeeded, it stands trial: it gets no work while another node runs one of them. Success
 * there sets it aside, and all that it failed runs again; failure there makes the failures final.
 */
#include "broker/core/internal.h"

#include "common/error.h"

#include <stdlib.h>

#define FIRST_STREAK_LIMIT 3
#define HOLD_NS SECOND_NS /* the longest that a proven node's failure waits for its next success   \
                           */
#define MOST_ACCUSED 3    /* nodes that must fail a package before it is the package's fault */
#define FREE_KILLS 2      /* the same package killed more often than this has asked for it */
#define MOST_NOTICES 8

struct failure {
    struct list node;
    struct range *range;
    uint32_t worker, cause;
    char *message;
};

struct trial {
    struct list node;
    uint64_t index;
    struct trust *accused[MOST_ACCUSED];
    unsigned accused_count;
};

static struct trust *trust_find(const struct job *job, uint32_t node)
{
    struct trust *trust;
    HASH_FIND(hh, job->trusts, &node, sizeof node, trust);
    return trust;
}

static struct trust *trust_of(struct job *job, const struct worker *worker)
{
    struct trust *trust = trust_find(job, worker->node);
    if (!trust) {
        trust = must_alloc(1, sizeof *trust);
        trust->node = worker->node;
        trust->worker = worker->id;
        trust->streak_limit = FIRST_STREAK_LIMIT;
        list_init(&trust->held);
        HASH_ADD(hh, job->trusts, node, sizeof trust->node, trust);
    }
    return trust;
}

static struct cap *cap_find(const struct job *job, uint32_t worker)
{
    struct cap *cap;
    HASH_FIND(hh, job->caps, &worker, sizeof worker, cap);
    return cap;
}

uint64_t blame_cap(const struct job *job, const struct worker *worker,
                   const struct variant *variant)
{
    const struct trust *trust = trust_find(job, worker->node);
    if (trust && trust->standing != STANDING_FREE)
        return 0;
    const struct cap *cap = cap_find(job, worker->id);
    return cap ? cap->lanes[variant - job->variants] : UINT32_MAX;
}

/* Whether a worker that is not on `node` may run the job. */
static bool has_worker_besides(const struct scheduler *scheduler, const struct job *job,
                               const struct trust *node)
{
    for (uint32_t id = 0; id < scheduler->worker_slots; id++) {
        const struct worker *worker = scheduler->workers[id];
        if (!worker || !worker->up || (node && worker->node == node->node))
            continue;
        for (unsigned v = 0; v < job->variant_count; v++)
            if (worker_capacity(worker, &job->variants[v].needs) > 0 &&
                blame_cap(job, worker, &job->variants[v]) > 0)
                return true;
    }
    return false;
}

static void notify(struct scheduler *scheduler, const struct job *job, uint32_t worker, char *text)
{
    emit(scheduler, (struct action){ACTION_NOTICE, worker, job->id, .message = text});
}

/* ---- Failures that are final, and those that are held ---- */

static void convict(struct scheduler *scheduler, struct job *job, struct failure failure)
{
    const uint64_t index = failure.range->batch.first;
    emit(scheduler,
         (struct action){ACTION_FAILURE, failure.worker, job->id, .message = failure.message,
                         .failure = {index, failure.cause, failure.range->history.attempts + 1}});
    job->failed++;
    job->result_bytes += FAILURE_WEIGHT;
    job_retire(job, failure.range);
    job_changed(scheduler, job);
    if (job->on_error == ON_ERROR_STOP)
        job_truncate(scheduler, job, index);
}

static void hold(struct scheduler *scheduler, struct job *job, struct trust *trust,
                 struct failure failure)
{
    struct failure *held = must_alloc(1, sizeof *held);
    *held = failure;
    list_add(&trust->held, &held->node);
    if (trust->held_count++ == 0)
        trust->held_since_ns = scheduler->now_ns;
    job->held_count++;
    list_add(&job->doubted, &trust->in_doubted);
    list_add(&scheduler->doubting, &job->in_doubting);
}

static struct failure unhold(struct job *job, struct trust *trust, struct failure *held)
{
    list_remove(&held->node);
    const struct failure failure = *held;
    free(held);
    job->held_count--;
    if (--trust->held_count == 0)
        list_remove(&trust->in_doubted);
    return failure;
}

static void convict_held(struct scheduler *scheduler, struct job *job, struct trust *trust)
{
    LIST_EACH (struct failure, held, &trust->held, node)
        convict(scheduler, job, unhold(job, trust, held));
}

static void run_again(struct job *job, struct failure failure)
{
    free(failure.message);
    job_requeue(job, failure.range);
}

uint64_t blame_barrier(const struct job *job)
{
    uint64_t barrier = UINT64_MAX;
    if (job->on_error != ON_ERROR_STOP)
        return barrier;
    LIST_EACH (struct trust, trust, &job->doubted, in_doubted)
        LIST_EACH (struct failure, held, &trust->held, node)
            if (trust->standing == STANDING_FREE)
                barrier = MIN(barrier, held->range->batch.first);
    LIST_EACH (struct trial, trial, &job->trials, node)
        barrier = MIN(barrier, trial->index + 1);
    return barrier;
}

/* ---- Trials ---- */

static void accuse(struct scheduler *scheduler, struct job *job, struct trial *trial,
                   struct trust *trust, struct failure failure)
{
    trial->accused[trial->accused_count++] = trust;
    trust->standing = STANDING_ON_TRIAL;
    free(trust->reason);
    trust->reason = must_format("it failed package %llu, which succeeded elsewhere: %s",
                                (unsigned long long)trial->index, failure.message);
    LIST_EACH (struct share, share, &job->shares, in_job)
        if (share->worker->node == trust->node)
            share_resize(scheduler, share, 0);
    run_again(job, failure);
    allot_reset(scheduler, job);
}

static void open_trial(struct scheduler *scheduler, struct job *job, struct trust *trust)
{
    struct failure *lowest = LIST_FRONT(&trust->held, struct failure, node);
    LIST_EACH (struct failure, held, &trust->held, node)
        if (held->range->batch.first < lowest->range->batch.first)
            lowest = held;
    struct trial *trial = must_alloc(1, sizeof *trial);
    trial->index = lowest->range->batch.first;
    list_add(&job->trials, &trial->node);
    accuse(scheduler, job, trial, trust, unhold(job, trust, lowest));
}

static void set_aside(struct scheduler *scheduler, struct job *job, struct trust *trust)
{
    trust->standing = STANDING_SET_ASIDE;
    const char *host = scheduler->workers[trust->worker]->host;
    free(job->last_fault);
    job->last_fault = must_format("on %s, %s", host, trust->reason);
    notify(scheduler, job, trust->worker, must_format("%s is set aside: %s", host, trust->reason));
    LIST_EACH (struct failure, held, &trust->held, node) {
        held->range->history.attempts = 0;
        run_again(job, unhold(job, trust, held));
    }
}

/* Each acquittal makes the next trial rarer, so a job that fails everywhere has few. */
static void acquit(struct scheduler *scheduler, struct job *job, struct trust *trust)
{
    trust->standing = STANDING_FREE;
    trust->proven = true;
    trust->streak_limit *= 4;
    convict_held(scheduler, job, trust);
}

static void close_trial(struct scheduler *scheduler, struct job *job, struct trial *trial,
                        bool guilty)
{
    list_remove(&trial->node);
    for (unsigned i = 0; i < trial->accused_count; i++)
        (guilty ? set_aside : acquit)(scheduler, job, trial->accused[i]);
    free(trial);
    allot_reset(scheduler, job);
}

static struct trial *trial_of(const struct job *job, uint64_t index)
{
    LIST_EACH (struct trial, trial, &job->trials, node)
        if (trial->index == index)
            return trial;
    return NULL;
}

static void testify(struct scheduler *scheduler, struct job *job, struct trial *trial,
                    struct trust *witness, struct failure failure)
{
    if (witness->standing != STANDING_FREE) {
        run_again(job, failure);
    } else if (!witness->proven && trial->accused_count + 1 < MOST_ACCUSED &&
               has_worker_besides(scheduler, job, witness)) {
        accuse(scheduler, job, trial, witness, failure);
    } else {
        convict(scheduler, job, failure);
        close_trial(scheduler, job, trial, false);
    }
}

static bool node_is_busy(const struct job *job, const struct trust *trust)
{
    LIST_EACH (struct share, share, &job->shares, in_job)
        if (share->worker->node == trust->node && share->outstanding > 0)
            return true;
    return false;
}

static void review_node(struct scheduler *scheduler, struct job *job, struct trust *trust)
{
    const bool streak = trust->held_count >= trust->streak_limit;
    const bool aged = trust->proven && scheduler->now_ns - trust->held_since_ns >= HOLD_NS;
    if (trust->standing != STANDING_FREE || !(streak || aged || !node_is_busy(job, trust)))
        return;
    if (trust->proven && !streak)
        convict_held(scheduler, job, trust);
    else if (has_worker_besides(scheduler, job, trust))
        open_trial(scheduler, job, trust);
    else if (list_empty(&job->trials) || job->on_error == ON_ERROR_STOP)
        convict_held(scheduler, job, trust);
}

void blame_review(struct scheduler *scheduler, struct job *job)
{
    if (!list_linked(&job->in_doubting))
        return;
    blame_truncate(scheduler, job);
    if (!list_empty(&job->trials) && !has_worker_besides(scheduler, job, NULL))
        LIST_EACH (struct trial, trial, &job->trials, node)
            close_trial(scheduler, job, trial, false);
    LIST_EACH (struct trust, trust, &job->doubted, in_doubted)
        review_node(scheduler, job, trust);
    if (list_empty(&job->doubted) && list_empty(&job->trials))
        list_remove(&job->in_doubting);
}

void blame_truncate(struct scheduler *scheduler, struct job *job)
{
    if (job->limit == UINT64_MAX)
        return;
    LIST_EACH (struct trust, trust, &job->doubted, in_doubted)
        LIST_EACH (struct failure, held, &trust->held, node)
            if (held->range->batch.first >= job->limit)
                run_again(job, unhold(job, trust, held));
    LIST_EACH (struct trial, trial, &job->trials, node)
        if (trial->index >= job->limit)
            close_trial(scheduler, job, trial, false);
}

/* ---- What workers report ---- */

void blame_success(struct scheduler *scheduler, struct share *share, const struct batch *batch)
{
    if (!scheduler->several_nodes)
        return;
    struct job *job = share->job;
    struct trust *trust = trust_of(job, share->worker);
    trust->proven = true;
    LIST_EACH (struct trial, trial, &job->trials, node)
        if (trial->index >= batch->first && trial->index < batch_end(batch))
            close_trial(scheduler, job, trial, trust->standing == STANDING_FREE);
    if (trust->standing == STANDING_FREE && trust->held_count < trust->streak_limit)
        convict_held(scheduler, job, trust);
}

void blame_failure(struct scheduler *scheduler, struct share *share, struct range *range,
                   const struct event *event)
{
    struct job *job = share->job;
    const struct failure failure = {.range = range,
                                    .worker = share->worker->id,
                                    .cause = event->cause,
                                    .message = must_strdup(event->message)};
    struct trust *trust = scheduler->several_nodes ? trust_of(job, share->worker) : NULL;
    struct trial *trial = trial_of(job, range->batch.first);
    if (event->killed && range->history.kills < FREE_KILLS) {
        range->history.kills++;
        run_again(job, failure);
    } else if (trust && trust->standing == STANDING_SET_ASIDE) {
        run_again(job, failure);
    } else if (range->history.attempts < job->retries) {
        range->history.attempts++;
        run_again(job, failure);
    } else if (!trust) {
        convict(scheduler, job, failure);
    } else if (trial) {
        testify(scheduler, job, trial, trust, failure);
    } else {
        hold(scheduler, job, trust, failure);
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
    struct trial *trial = trial_of(job, range->batch.first);
    convict(scheduler, job,
            (struct failure){.range = range,
                             .worker = share->worker->id,
                             .cause = CAUSE_WORKER,
                             .message = must_strdup("it took its worker down, also when it ran "
                                                    "there alone")});
    if (trial)
        close_trial(scheduler, job, trial, false);
}

void blame_check_alive(struct scheduler *scheduler, struct job *job)
{
    if (job->state != JOB_RUNNING || !job->last_fault || !list_empty(&job->trials) ||
        has_worker_besides(scheduler, job, NULL))
        return;
    inspan_error error;
    error_set(&error, INSPAN_ESETUP, "no worker can run the job: %s", job->last_fault);
    job_abort(scheduler, job, &error);
}

void blame_fault(struct scheduler *scheduler, struct share *share, uint32_t most, const char *fault)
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
    blame_check_alive(scheduler, job);
    if (news && job->error.code == 0 && HASH_COUNT(job->caps) <= MOST_NOTICES)
        notify(scheduler, job, worker->id,
               must_format("%s%s is set aside: %s",
                           share->variant->needs.milli_gpus ? "a device of "
                           : most                           ? "a lane of "
                                                            : "",
                           worker->host, fault));
}

void blame_destroy(struct job *job)
{
    LIST_EACH (struct trial, trial, &job->trials, node)
        free(trial);
    struct trust *trust, *next_trust;
    HASH_ITER (hh, job->trusts, trust, next_trust) {
        LIST_EACH (struct failure, held, &trust->held, node)
            run_again(job, unhold(job, trust, held));
        HASH_DEL(job->trusts, trust);
        free(trust->reason);
        free(trust);
    }
    struct cap *cap, *next_cap;
    HASH_ITER (hh, job->caps, cap, next_cap) {
        HASH_DEL(job->caps, cap);
        free(cap->fault);
        free(cap);
    }
    free(job->last_fault);
}

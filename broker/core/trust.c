/* Whether a failure is the package's fault or the node's.
 *
 * A package's last failure is held until its node next succeeds, since a broken node fails
 * everything. If the node fails several in a row, or has never succeeded, it stands trial: it gets
 * no work while another node runs one of them. Success there sets it aside, and all that it failed
 * runs again; failure there makes the failures final. */
#include "broker/core/internal.h"

#include <stdlib.h>

#define FIRST_STREAK_LIMIT 3
#define MOST_ACCUSED 3 /* nodes that must fail a package before it is the package's fault */

/* The longest that a proven node's failure waits for its next success. */
#define HOLD_NS SECOND_NS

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

enum standing trust_standing(const struct job *job, const struct worker *worker)
{
    const struct trust *trust = trust_find(job, worker->node);
    return trust ? trust->standing : STANDING_FREE;
}

/* ---- Failures that are held ---- */

static void hold(struct scheduler *scheduler, struct job *job, struct trust *trust,
                 struct failure failure)
{
    struct failure *held = must_alloc(1, sizeof *held);
    *held = failure;
    list_add(&trust->held, &held->node);
    if (trust->held_count++ == 0)
        trust->held_since_ns = scheduler->now_ns;
    trust->streak++;
    trust->worker = failure.worker;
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

uint64_t trust_barrier(const struct job *job)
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

uint64_t trust_last_on_trial(const struct job *job)
{
    uint64_t last = 0;
    LIST_EACH (struct trial, trial, &job->trials, node)
        last = MAX(last, trial->index);
    return last;
}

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
    trust->streak = 0;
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

static bool works_for(const struct worker *worker, const struct job *job)
{
    LIST_EACH (struct share, share, &worker->shares, in_worker)
        if (share->job == job && share->outstanding > 0)
            return true;
    return false;
}

static void review_node(struct scheduler *scheduler, struct job *job, struct trust *trust)
{
    const bool streak = trust->streak >= trust->streak_limit;
    const bool aged = trust->proven && scheduler->now_ns - trust->held_since_ns >= HOLD_NS;
    const bool due = streak || aged || !works_for(scheduler->workers[trust->worker], job);
    if (trust->standing != STANDING_FREE || !due)
        return;
    const bool trusted = trust->proven && !streak;
    if (!trusted && has_worker_besides(scheduler, job, trust))
        open_trial(scheduler, job, trust);
    else if (trusted || list_empty(&job->trials) || job->on_error == ON_ERROR_STOP)
        convict_held(scheduler, job, trust);
}

void trust_review(struct scheduler *scheduler, struct job *job)
{
    if (!list_linked(&job->in_doubting))
        return;
    trust_truncate(scheduler, job);
    if (!list_empty(&job->trials) && !has_worker_besides(scheduler, job, NULL))
        LIST_EACH (struct trial, trial, &job->trials, node)
            close_trial(scheduler, job, trial, false);
    LIST_EACH (struct trust, trust, &job->doubted, in_doubted)
        review_node(scheduler, job, trust);
    if (list_empty(&job->doubted) && list_empty(&job->trials))
        list_remove(&job->in_doubting);
}

void trust_truncate(struct scheduler *scheduler, struct job *job)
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

void trust_success(struct scheduler *scheduler, struct share *share, const struct batch *batch)
{
    if (!scheduler->several_nodes)
        return;
    struct job *job = share->job;
    struct trust *trust = trust_of(job, share->worker);
    trust->proven = true;
    LIST_EACH (struct trial, trial, &job->trials, node)
        if (trial->index >= batch->first && trial->index < batch_end(batch))
            close_trial(scheduler, job, trial, trust->standing == STANDING_FREE);
    if (trust->standing != STANDING_FREE || trust->held_count >= trust->streak_limit)
        return;
    trust->streak = 0;
    convict_held(scheduler, job, trust);
}

void trust_failure(struct scheduler *scheduler, struct share *share, struct failure failure)
{
    struct job *job = share->job;
    struct trust *trust = trust_of(job, share->worker);
    struct trial *trial = trial_of(job, failure.range->batch.first);
    if (trial)
        testify(scheduler, job, trial, trust, failure);
    else
        hold(scheduler, job, trust, failure);
}

void trust_dismiss(struct scheduler *scheduler, struct job *job, uint64_t index)
{
    struct trial *trial = trial_of(job, index);
    if (trial)
        close_trial(scheduler, job, trial, false);
}

void trust_destroy(struct job *job)
{
    LIST_EACH (struct trial, trial, &job->trials, node)
        free(trial);
    struct trust *next = job->trusts;
    HASH_CLEAR(hh, job->trusts);
    for (struct trust *trust; (trust = next);) {
        next = trust->hh.next;
        LIST_EACH (struct failure, held, &trust->held, node)
            run_again(job, unhold(job, trust, held));
        free(trust->reason);
        free(trust);
    }
}

/* The step function, and the order in which a tick decides things. */
#include "broker/core/internal.h"

#include "common/error.h"

#include <stdlib.h>

#define REVIEW_NS (10 * MS_NS)

/* Reviews of many shares come less often, so that they take a bounded part of the broker's time. */
#define REVIEW_SHARE_NS (20 * US_NS)

struct scheduler *scheduler_create(uint64_t first_share)
{
    struct scheduler *scheduler = must_alloc(1, sizeof *scheduler);
    scheduler->next_share = first_share;
    struct list *lists[] = {&scheduler->waiting,       &scheduler->doubting,
                            &scheduler->roomy,         &scheduler->promising,
                            &scheduler->idle_shares,   &scheduler->dirty_jobs,
                            &scheduler->dirty_workers, &scheduler->dirty_shares,
                            &scheduler->pooling,       NULL};
    for (struct list **list = lists; *list; list++)
        list_init(*list);
    return scheduler;
}

void scheduler_destroy(struct scheduler *scheduler)
{
    if (!scheduler)
        return;
    while (scheduler->jobs)
        job_destroy(scheduler, scheduler->jobs);
    for (uint32_t id = 0; id < scheduler->worker_slots; id++)
        worker_destroy(scheduler->workers[id]);
    free(scheduler->workers);
    free(scheduler);
}

struct job *scheduler_job(const struct scheduler *scheduler, uint64_t id)
{
    struct job *job;
    HASH_FIND(hh, scheduler->jobs, &id, sizeof id, job);
    return job;
}

void emit(struct scheduler *scheduler, struct action action)
{
    struct actions *actions = scheduler->actions;
    if (actions->count == actions->capacity) {
        actions->capacity = 2 * actions->capacity + 16;
        actions->items = must(reallocarray(actions->items, actions->capacity, sizeof action));
    }
    actions->items[actions->count++] = action;
}

void notify(struct scheduler *scheduler, const struct job *job, uint32_t worker, char *text)
{
    emit(scheduler, (struct action){ACTION_NOTICE, worker, job->id, .message = text});
}

void actions_clear(struct actions *actions)
{
    for (size_t i = 0; i < actions->count; i++) {
        batch_release(&actions->items[i].batch);
        free(actions->items[i].message);
    }
    actions->count = 0;
}

void actions_fini(struct actions *actions)
{
    actions_clear(actions);
    free(actions->items);
    *actions = (struct actions){0};
}

void job_changed(struct scheduler *scheduler, struct job *job)
{
    list_add(&scheduler->dirty_jobs, &job->in_dirty);
}

void worker_changed(struct scheduler *scheduler, struct worker *worker)
{
    list_add(&scheduler->dirty_workers, &worker->in_dirty);
}

/* Idle lanes become free for the taking, and held failures become due, by time alone. */
static bool needs_review(const struct scheduler *scheduler)
{
    return quota_is_contested(scheduler) || !list_empty(&scheduler->doubting) ||
           !list_empty(&scheduler->promising) ||
           (!list_empty(&scheduler->waiting) && !list_empty(&scheduler->idle_shares));
}

static void review(struct scheduler *scheduler)
{
    LIST_EACH (struct job, job, &scheduler->doubting, in_doubting)
        job_changed(scheduler, job);
    LIST_EACH (struct worker, worker, &scheduler->promising, in_promising)
        worker_changed(scheduler, worker);
    quota_decide(scheduler);
    uint64_t pause_ns = 0;
    if (!list_empty(&scheduler->waiting)) {
        LIST_EACH (struct share, share, &scheduler->idle_shares, in_idle) {
            worker_changed(scheduler, share->worker);
            pause_ns += REVIEW_SHARE_NS;
        }
    }
    scheduler->review_ns = scheduler->now_ns + MAX(REVIEW_NS, pause_ns);
}

/* Lanes change hands before they are fed, since a lane between packages is free to go. */
static void decide(struct scheduler *scheduler)
{
    LIST_EACH (struct job, job, &scheduler->dirty_jobs, in_dirty)
        allot_consider(scheduler, job);
    quota_decide(scheduler);
    for (struct worker *worker;
         (worker = LIST_FRONT(&scheduler->dirty_workers, struct worker, in_dirty));) {
        allot_worker(scheduler, worker);
        list_remove(&worker->in_dirty);
    }
    struct list due;
    list_move(&due, &scheduler->dirty_jobs);
    for (struct job *job; (job = LIST_FRONT(&due, struct job, in_dirty));) {
        list_remove(&job->in_dirty);
        feed_job(scheduler, job);
        trust_review(scheduler, job);
        job_advance(scheduler, job);
        allot_consider(scheduler, job);
        pace_windows(scheduler, job);
    }
}

static void tick(struct scheduler *scheduler)
{
    if (scheduler->now_ns >= scheduler->review_ns)
        review(scheduler);
    while (!list_empty(&scheduler->dirty_jobs) || !list_empty(&scheduler->dirty_workers))
        decide(scheduler);
    LIST_EACH (struct share, share, &scheduler->dirty_shares, in_dirty)
        share_send_grant(scheduler, share);
    scheduler->actions->wake_ns = needs_review(scheduler) ? scheduler->review_ns : 0;
}

static void drain(struct scheduler *scheduler)
{
    scheduler->draining = true;
    for (struct job *job = scheduler->jobs; job; job = job->hh.next)
        job_drain(scheduler, job);
}

static void on_job_event(struct scheduler *scheduler, const struct event *event)
{
    struct job *job = scheduler_job(scheduler, event->job);
    if (job && event->kind == EVENT_JOB_REMOVED) {
        job_destroy(scheduler, job);
        return;
    }
    if (!job || job->state == JOB_FINISHED)
        return;
    job_changed(scheduler, job);
    inspan_error error;
    if (event->kind == EVENT_PACKAGES) {
        job_add(job, event->batch);
    } else if (event->kind == EVENT_INPUT_ENDED) {
        job->input_ended = true;
    } else if (event->kind == EVENT_CONSUMED) {
        job->result_bytes -= MIN(job->result_bytes, event->bytes);
        job->floor = MAX(job->floor, event->index);
    } else {
        error_set(&error, event->code, "%s", event->message);
        job_abort(scheduler, job, &error);
    }
}

static void on_share_event(struct scheduler *scheduler, const struct event *event)
{
    struct share *share;
    HASH_FIND(hh, scheduler->shares, &event->share, sizeof event->share, share);
    if (share && share->worker->id == event->worker)
        share_on_event(scheduler, share, event);
}

void scheduler_step(struct scheduler *scheduler, const struct event *event, struct actions *actions)
{
    scheduler->now_ns = event->now_ns;
    scheduler->actions = actions;
    switch (event->kind) {
    case EVENT_TICK:
        tick(scheduler);
        break;
    case EVENT_DRAIN:
        drain(scheduler);
        break;
    case EVENT_WORKER_UP:
        worker_up(scheduler, event->worker, event->worker_terms);
        break;
    case EVENT_WORKER_LOST:
        if (event->worker < scheduler->worker_slots && scheduler->workers[event->worker])
            worker_lost(scheduler, scheduler->workers[event->worker], event->blameless);
        break;
    case EVENT_JOB_OPENED:
        job_open(scheduler, event->job, event->job_terms);
        break;
    case EVENT_PACKAGES:
    case EVENT_INPUT_ENDED:
    case EVENT_CONSUMED:
    case EVENT_JOB_ABORTED:
    case EVENT_JOB_REMOVED:
        on_job_event(scheduler, event);
        break;
    case EVENT_LANES:
    case EVENT_RESULTS:
    case EVENT_FAILURE:
    case EVENT_RETURNED:
        on_share_event(scheduler, event);
        break;
    }
    scheduler->actions = NULL;
}

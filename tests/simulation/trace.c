/* With SIMULATION_TRACE set, prints each event with its actions, and the state at a failure. */
#include "tests/simulation/simulation.h"

#include <inttypes.h>
#include <stdio.h>

static void print_subject(const char *name, uint32_t worker, uint64_t job, uint64_t share,
                          const struct batch *batch, const char *message)
{
    printf("%-9s worker %u job %" PRIu64 " share %" PRIu64, name, worker, job, share);
    if (batch && batch->count)
        printf(" batch %" PRIu64 "+%u", batch->first, batch->count);
    if (message)
        printf(" '%s'", message);
}

static void print_event(const struct event *event)
{
    static const char *const names[] = {"tick",     "drain",   "up",       "lost",    "opened",
                                        "packages", "ended",   "consumed", "aborted", "removed",
                                        "lanes",    "results", "failure",  "returned"};
    printf("%.6f ", (double)event->now_ns / SECOND_NS);
    print_subject(names[event->kind], event->worker, event->job, event->share, event->batch,
                  event->message);
    if (event->kind == EVENT_LANES)
        printf(" serial %u held %u ready %u", event->lanes.serial, event->lanes.held,
               event->lanes.ready);
    if (event->kind == EVENT_CONSUMED || event->kind >= EVENT_FAILURE)
        printf(" index %" PRIu64 "+%" PRIu64 "%s%s", event->index, event->count,
               event->late ? " late" : "", event->killed ? " killed" : "");
    putchar('\n');
}

static void print_action(const struct action *action)
{
    static const char *const names[] = {"GRANT",   "ASSIGN", "WINDOW",  "RESULTS",
                                        "FAILURE", "NOTICE", "FINISHED"};
    printf("    ");
    print_subject(names[action->kind], action->worker, action->job, action->share, &action->batch,
                  action->message);
    if (action->kind == ACTION_GRANT)
        printf(" variant %u lanes %u serial %u%s%s", action->grant.variant, action->grant.lanes,
               action->grant.serial, action->grant.recall ? " recall" : "",
               action->grant.abort ? " abort" : "");
    if (action->kind == ACTION_ASSIGN)
        printf(" by %u attempt %u", action->assign.lane_count, action->assign.attempt);
    if (action->kind == ACTION_FAILURE)
        printf(" index %" PRIu64, action->failure.index);
    putchar('\n');
}

void trace_step(const struct sim *sim, const struct event *event)
{
    if (event->kind != EVENT_TICK || sim->actions.count > 0)
        print_event(event);
    for (size_t i = 0; i < sim->actions.count; i++)
        print_action(&sim->actions.items[i]);
    fflush(stdout);
}

static void print_job(const struct job *job)
{
    printf("job %" PRIu64 ": state %d, on_error %d, priority %d, pending %" PRIu64
           ", runnable %" PRIu64 ", suspects %" PRIu64 ", held %" PRIu64 ", floor %" PRIu64 "\n",
           job->id, job->state, job->on_error, job->priority, job->pending_count, job_runnable(job),
           job->suspect_count, job->held_count, job->floor);
    for (const struct variant *v = job->variants; v < job->variants + job->variant_count; v++)
        printf("    variant: %u cores within level %d, %u milli-GPUs, %.0f ns, promised %" PRIu64
               "\n",
               v->needs.cores, v->needs.within, v->needs.milli_gpus, v->package_ns, v->promised);
    LIST_EACH (struct share, share, &job->shares, in_job)
        printf("    share %" PRIu64 ": worker %u, variant %td, lanes %u, held %u, ready %u, "
               "outstanding %" PRIu64 "%s\n",
               share->id, share->worker->id, share->variant - job->variants, share->lanes,
               share->held, share->ready, share->outstanding,
               share == job->isolator ? ", isolating" : "");
}

void trace_state(const struct sim *sim)
{
    for (uint32_t w = 0; w < sim->worker_count; w++) {
        const struct sim_worker *worker = sim->workers[w];
        printf("worker %u: node %u, %u cores, %u of %u GPUs lost%s\n", w, worker->node,
               worker->plan.cores, worker->lost_devices, worker->plan.gpus,
               worker->plan.broken ? ", broken" : "");
    }
    for (const struct job *job = sim->scheduler->jobs; job; job = job->hh.next)
        print_job(job);
    fflush(stdout);
}

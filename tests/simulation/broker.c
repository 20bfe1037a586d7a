/* What the daemon does around the scheduler: it turns messages into events, ticks, and sends the
 * actions on. */
#include "tests/simulation/simulation.h"

#include "common/alloc.h"

static void on_answer(struct sim *sim, const struct action *action)
{
    struct sim_client *client = sim->clients[action->job - 1];
    if (action->kind == ACTION_RESULTS)
        workload_strike(sim, &client->open, action->batch.first, action->batch.count);
    if (action->kind == ACTION_FAILURE) {
        workload_strike(sim, &client->open, action->failure.index, 1);
        judge_failure(client, action);
    }
    if (action->kind == ACTION_RESULTS || action->kind == ACTION_FAILURE)
        sim_progress(sim);
}

static void route(struct sim *sim, struct action *action)
{
    struct link *link = &sim->clients[action->job - 1]->down;
    if (action->kind == ACTION_GRANT || action->kind == ACTION_ASSIGN) {
        struct sim_worker *worker = sim->workers[action->worker];
        EXPECT(sim, worker->state != WORKER_LOST);
        link = &worker->down;
    }
    on_answer(sim, action);
    link_post(link, &(struct letter){.action = *action});
    action->batch = (struct batch){0};
    action->message = NULL;
}

static void step(struct sim *sim, struct event event)
{
    event.now_ns = sim_now(sim);
    scheduler_step(sim->scheduler, &event, &sim->actions);
    if (sim->tracing)
        trace_step(sim, &event);
    for (size_t i = 0; i < sim->actions.count; i++)
        route(sim, &sim->actions.items[i]);
    actions_clear(&sim->actions);
    if (++sim->steps % sim->check_every == 0)
        check_invariants(sim);
}

void broker_step(struct sim *sim, struct event event)
{
    step(sim, event);
    const uint64_t due_ns = sim_now(sim) + sim->tick_delay_ns;
    if (!sim->tick.place || sim->tick.due_ns > due_ns)
        timer_set(&sim->timeline, &sim->tick, due_ns);
}

static void on_tick(struct timer *timer)
{
    struct sim *sim = CONTAINER_OF(timer, struct sim, tick);
    step(sim, (struct event){EVENT_TICK});
    const uint64_t wake_ns = sim->actions.wake_ns;
    EXPECT(sim, wake_ns == 0 || wake_ns > sim_now(sim));
    timer_set(&sim->timeline, timer, wake_ns ? wake_ns : NEVER);
    for (uint32_t c = 0; c < sim->client_count; c++) {
        const struct job *job = scheduler_job(sim->scheduler, c + 1);
        if (job && job->state == JOB_FINISHED)
            broker_step(sim, (struct event){EVENT_JOB_REMOVED, .job = job->id});
    }
}

void broker_receive(void *user, struct letter *letter)
{
    struct sim *sim = user;
    struct event event = letter->event;
    event.batch = &letter->action.batch;
    if (event.kind == EVENT_PACKAGES)
        list_add(&sim->clients[event.job - 1]->open,
                 &((struct range *)must(range_create(batch_ref(event.batch))))->node);
    if (event.kind != EVENT_WORKER_UP)
        broker_step(sim, event);
    else if (sim->workers[event.worker]->state != WORKER_LOST)
        worker_advertise(sim->workers[event.worker]);
}

void broker_start(struct sim *sim)
{
    sim->scheduler = scheduler_create(1 + (sim->restarts << 32));
    scheduler_add_pool(sim->scheduler, POOL_COUNT);
    sim->tick.fire = on_tick;
}

void broker_drain(struct sim *sim)
{
    sim->draining = true;
    broker_step(sim, (struct event){EVENT_DRAIN});
}

void broker_restart(struct sim *sim)
{
    scheduler_destroy(sim->scheduler);
    sim->restarts++;
    sim_progress(sim);
    broker_start(sim);
    for (uint32_t w = 0; w < sim->worker_count; w++) {
        link_cut(&sim->workers[w]->up);
        worker_rejoin(sim->workers[w]);
    }
    for (uint32_t c = 0; c < sim->client_count; c++)
        client_reconnect(sim->clients[c]);
}

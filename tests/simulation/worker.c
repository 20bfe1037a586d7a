/* A model worker's life, and the mishaps that a test can cause it. */
#include "tests/simulation/lanes.h"

#include "common/alloc.h"

#include <stdio.h>
#include <stdlib.h>

void worker_advertise(struct sim_worker *worker)
{
    const struct worker_plan *plan = &worker->plan;
    struct core_group groups[MOST_GROUPS];
    for (uint32_t g = 0; g < room_groups(plan); g++)
        groups[g] = (struct core_group){LEVEL_L3, room_group_cores(plan, g)};
    char host[32];
    snprintf(host, sizeof host, "node%u", worker->node);
    const struct worker_terms terms = {worker->node,
                                       host,
                                       {plan->cores, room_devices(worker) * MILLI, plan->memory},
                                       groups,
                                       room_groups(plan),
                                       .ends_ns = plan->ends_ns};
    broker_step(worker->sim,
                (struct event){EVENT_WORKER_UP, .worker = worker->id, .worker_terms = &terms});
}

static void empty(struct sim_worker *worker)
{
    lanes_drop_all(worker);
    link_cut(&worker->down);
    timer_set(&worker->sim->timeline, &worker->timer, NEVER);
}

void worker_rejoin(struct sim_worker *worker)
{
    empty(worker);
    link_stall(&worker->up, 0);
    worker->state = WORKER_ALIVE;
    worker->poisoned = false;
    worker_advertise(worker);
}

static void on_timer(struct timer *timer)
{
    struct sim_worker *worker = CONTAINER_OF(timer, struct sim_worker, timer);
    struct sim *sim = worker->sim;
    if (worker->state == WORKER_LOST) {
        worker_rejoin(worker);
        return;
    }
    worker->state = WORKER_LOST;
    sim_progress(sim);
    broker_step(sim, (struct event){EVENT_WORKER_LOST, .worker = worker->id,
                                    .blameless = worker->blameless});
    if (worker->absence_ns != NEVER)
        timer_set(&sim->timeline, timer, sim_now(sim) + worker->absence_ns);
}

static void fall_silent(struct sim_worker *worker, uint64_t absence_ns, bool blameless)
{
    struct sim *sim = worker->sim;
    empty(worker);
    worker->state = WORKER_SILENT;
    worker->unsteady = true;
    worker->absence_ns = absence_ns;
    worker->blameless = blameless;
    timer_set(&sim->timeline, &worker->timer, sim_now(sim) + sim->silence_ns);
}

void worker_die(struct sim_worker *worker, uint64_t absence_ns, bool blameless)
{
    if (worker->state != WORKER_ALIVE)
        return;
    link_cut(&worker->up);
    fall_silent(worker, absence_ns, blameless);
}

void worker_freeze(struct sim_worker *worker, uint64_t duration_ns)
{
    const struct sim *sim = worker->sim;
    if (worker->state != WORKER_ALIVE)
        return;
    link_stall(&worker->up, sim_now(sim) + duration_ns);
    link_stall(&worker->down, sim_now(sim) + duration_ns);
    if (duration_ns > sim->silence_ns)
        fall_silent(worker, duration_ns - sim->silence_ns, false);
}

void worker_lose_device(struct sim_worker *worker)
{
    if (worker->state != WORKER_ALIVE || room_devices(worker) == 0)
        return;
    worker->lost_devices++;
    worker->unsteady = true;
    link_post(&worker->up, &(struct letter){.event = {EVENT_WORKER_UP, .worker = worker->id}});
    LIST_EACH (struct sim_share, share, &worker->shares, node) {
        LIST_EACH (struct lane, lane, &share->lanes, node)
            if (lane->devices >> room_devices(worker))
                executor_lose_device(lane);
        const uint32_t capacity = room_capacity(worker, share->needs);
        if (share->changed || share->granted > capacity)
            lanes_fault(share, capacity, "the device failed");
    }
    lanes_settle(worker);
}

static struct lane *busy_lane(const struct sim_worker *worker)
{
    LIST_EACH (struct sim_share, share, &worker->shares, node)
        LIST_EACH (struct lane, lane, &share->lanes, node)
            if (lane->current)
                return lane;
    return NULL;
}

void worker_kill_executor(struct sim_worker *worker)
{
    struct lane *lane = busy_lane(worker);
    if (lane)
        executor_kill(lane);
    lanes_settle(worker);
}

static void add_worker(struct sim *sim, struct worker_plan plan)
{
    const uint32_t id = sim->worker_count++;
    struct sim_worker *worker = sim->workers[id] = must_alloc(1, sizeof *worker);
    const uint32_t node = id == 0 ? 0 : sim->workers[id - 1]->node + !plan.same_node;
    *worker = (struct sim_worker){sim, id, node, plan, .timer = {on_timer}};
    link_init(&worker->up, &sim->timeline, broker_receive, sim);
    link_init(&worker->down, &sim->timeline, lanes_on_letter, worker);
    list_init(&worker->shares);
    sim->cores += plan.cores;
    worker_advertise(worker);
}

struct sim_worker *sim_add_workers(struct sim *sim, uint32_t count, struct worker_plan plan)
{
    plan.l3_cores = plan.l3_cores ? plan.l3_cores : plan.cores;
    plan.memory = plan.memory ? plan.memory : 64 * GIB;
    EXPECT(sim, count > 0 && room_groups(&plan) <= MOST_GROUPS && plan.gpus <= MOST_DEVICES);
    const uint32_t first = sim->worker_count;
    sim->workers = must(reallocarray(sim->workers, first + count, sizeof(void *)));
    while (count-- > 0)
        add_worker(sim, plan);
    return sim->workers[first];
}

void worker_remove(struct sim_worker *worker)
{
    empty(worker);
    link_cut(&worker->up);
    free(worker);
}

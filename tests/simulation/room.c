/* Which cores and devices a lane gets. The scheduler only counts them, so what it grants may not
 * fit until other lanes have ended. */
#include "tests/simulation/lanes.h"

uint32_t room_groups(const struct worker_plan *plan)
{
    return (plan->cores + plan->l3_cores - 1) / plan->l3_cores;
}

uint32_t room_group_cores(const struct worker_plan *plan, uint32_t group)
{
    return MIN(plan->l3_cores, plan->cores - group * plan->l3_cores);
}

uint32_t room_devices(const struct sim_worker *worker)
{
    return worker->plan.gpus - worker->lost_devices;
}

static bool find_cores(const struct sim_worker *worker, const struct needs *needs,
                       struct lane *lane)
{
    uint32_t left = needs->cores;
    for (uint32_t g = 0; g < room_groups(&worker->plan); g++) {
        const uint32_t spare = room_group_cores(&worker->plan, g) - worker->group_used[g];
        lane->group_cores[g] = needs->within == LEVEL_L3 && spare < left ? 0 : MIN(spare, left);
        left -= lane->group_cores[g];
    }
    return left == 0;
}

static bool find_devices(const struct sim_worker *worker, const struct needs *needs,
                         struct lane *lane)
{
    const uint32_t each = MIN(needs->milli_gpus, MILLI);
    uint32_t left = needs->milli_gpus;
    lane->devices = 0;
    for (uint32_t d = 0; d < room_devices(worker) && left > 0; d++) {
        if (worker->device_used[d] + each <= MILLI) {
            lane->devices |= 1U << d;
            left -= each;
        }
    }
    return left == 0;
}

static void book(struct sim_worker *worker, const struct needs *needs, const struct lane *lane,
                 int sign)
{
    for (uint32_t g = 0; g < MOST_GROUPS; g++)
        worker->group_used[g] += sign * lane->group_cores[g];
    for (uint32_t d = 0; d < MOST_DEVICES; d++)
        if (lane->devices & 1U << d)
            worker->device_used[d] += sign * MIN(needs->milli_gpus, MILLI);
    worker->memory_used += sign * needs->memory;
}

bool room_take(struct sim_worker *worker, const struct needs *needs, struct lane *lane)
{
    if (worker->memory_used + needs->memory > worker->plan.memory ||
        !find_cores(worker, needs, lane) || !find_devices(worker, needs, lane))
        return false;
    book(worker, needs, lane, 1);
    return true;
}

void room_release(struct sim_worker *worker, const struct needs *needs, const struct lane *lane)
{
    book(worker, needs, lane, -1);
}

uint32_t room_capacity(const struct sim_worker *worker, const struct needs *needs)
{
    struct sim_worker empty = {.plan = worker->plan, .lost_devices = worker->lost_devices};
    uint32_t lanes = 0;
    while (room_take(&empty, needs, &(struct lane){0}))
        lanes++;
    return lanes;
}

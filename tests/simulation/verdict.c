/* Whether what a client was told is right, given what really happened. */
#include "tests/simulation/lanes.h"

void judge_failure(struct sim_client *client, const struct action *action)
{
    struct sim *sim = client->sim;
    const struct job_plan *plan = &client->plan;
    const struct sim_worker *worker = sim->workers[action->worker];
    const enum fate fate = workload_fate(plan, action->failure.index, plan->terms.retries);
    if (action->failure.cause == CAUSE_WORKER) {
        EXPECT(sim, worker->state == WORKER_LOST && !worker->blameless);
        EXPECT(sim, fate == FATE_DEADLY || !worker->poisoned);
        return;
    }
    EXPECT(sim, action->failure.attempts == plan->terms.retries + 1);
    EXPECT(sim, fate != FATE_SUCCESS || worker->plan.broken);
    client->wronged += fate == FATE_SUCCESS;
}

static bool fits(const struct sim_worker *worker, const struct job_terms *terms)
{
    for (unsigned v = 0; v < terms->variant_count; v++)
        if (room_capacity(worker, &terms->variants[v]) > 0)
            return true;
    return false;
}

static bool node_is_sound(const struct sim *sim, uint32_t node)
{
    for (uint32_t w = 0; w < sim->worker_count; w++)
        if (sim->workers[w]->node == node && sim->workers[w]->plan.broken)
            return false;
    return true;
}

static bool had_sound_worker(const struct sim_client *client)
{
    const struct sim *sim = client->sim;
    for (uint32_t w = 0; w < sim->worker_count && !client->plan.setup_fails; w++) {
        const struct sim_worker *worker = sim->workers[w];
        if (!worker->unsteady && !worker->plan.setup_fails && fits(worker, &client->plan.terms) &&
            node_is_sound(sim, worker->node))
            return true;
    }
    return false;
}

/* Several broken workers may vouch for each other, and so may a sound one on the same node. */
static bool could_tell_node_from_package(const struct sim_client *client)
{
    const struct sim *sim = client->sim;
    uint32_t doubtful = 0;
    for (uint32_t w = 0; w < sim->worker_count; w++)
        doubtful += !node_is_sound(sim, sim->workers[w]->node);
    const struct job_plan *plan = &client->plan;
    return doubtful == 1 && had_sound_worker(client) && !plan->failing && !plan->flaky &&
           !plan->deadly.count;
}

void judge_job(const struct sim_client *client)
{
    const struct sim *sim = client->sim;
    const struct range *unanswered = RANGES_FRONT(&client->unanswered);
    if (could_tell_node_from_package(client))
        EXPECT(sim, client->wronged <= 2 * (sim->restarts + 1));
    switch (client->error.code) {
    case 0:
        if (client->stop_index == UINT64_MAX)
            EXPECT(sim, client->done + client->failed == client->plan.count && !unanswered);
        EXPECT(sim, !unanswered || unanswered->batch.first > client->stop_index);
        break;
    case INSPAN_ECANCELLED:
        EXPECT(sim, client->cancelled);
        break;
    case INSPAN_ESTOPPED:
        EXPECT(sim, sim->draining || sim->workers[0]->plan.ends_ns);
        break;
    default:
        EXPECT(sim, client->error.code == INSPAN_ESETUP || client->error.code == INSPAN_ENOFIT);
        EXPECT(sim, !had_sound_worker(client));
    }
}

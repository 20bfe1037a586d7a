/* Random clusters, jobs and mishaps. `test_random FIRST COUNT` runs other seeds. */
#include "tests/simulation/simulation.h"

#include <stdlib.h>

static uint64_t first_seed, seed_count = SEEDS;

static uint64_t below(struct sim *sim, uint64_t bound)
{
    return random_below(&sim->timeline, bound);
}

static bool one_in(struct sim *sim, uint64_t cases)
{
    return below(sim, cases) == 0;
}

/* From 1 to below 2^bits, with each magnitude as likely as any other. */
static uint64_t magnitude(struct sim *sim, unsigned bits)
{
    const uint64_t base = UINT64_C(1) << below(sim, bits);
    return base + below(sim, base);
}

static uint64_t perhaps(struct sim *sim, uint64_t cases, unsigned bits)
{
    return one_in(sim, cases) ? magnitude(sim, bits) : 0;
}

static void add_worker(struct sim *sim)
{
    struct worker_plan plan = {.cores = 1 + below(sim, 8)};
    plan.gpus = one_in(sim, 2) ? below(sim, 4) : 0;
    plan.memory = (1 + below(sim, 8)) * GIB;
    plan.l3_cores = below(sim, 5);
    plan.same_node = one_in(sim, 4);
    plan.setup_fails = one_in(sim, 15);
    plan.broken = one_in(sim, 15);
    sim_add_workers(sim, 1, plan);
}

static struct needs random_needs(struct sim *sim)
{
    static const uint32_t milli_gpus[] = {250, 400, 600, MILLI, MILLI, 2 * MILLI};
    struct needs needs = {.cores = perhaps(sim, 3, 2)};
    needs.milli_gpus = one_in(sim, 4) ? milli_gpus[below(sim, COUNT_OF(milli_gpus))] : 0;
    needs.memory = perhaps(sim, 5, 2) * GIB;
    needs.within = one_in(sim, 5) ? LEVEL_L3 : LEVEL_NODE;
    return needs;
}

static void plan_terms(struct sim *sim, struct job_terms *terms)
{
    terms->variant_count = one_in(sim, 3) ? 1 + below(sim, LIMIT_VARIANTS) : 1;
    for (unsigned v = 0; v < terms->variant_count; v++)
        terms->variants[v] = random_needs(sim);
    terms->retries = perhaps(sim, 3, 2);
    terms->on_error = below(sim, 3);
    terms->most_lanes = perhaps(sim, 6, 3);
    terms->pools = one_in(sim, 5);
    terms->priority = (int)perhaps(sim, 4, 2);
}

static void plan_packages(struct sim *sim, struct job_plan *plan)
{
    plan->first = one_in(sim, 4) ? UINT32_MAX - below(sim, 100) : 0;
    plan->count = magnitude(sim, 9) - 1;
    plan->package_bytes = one_in(sim, 2) ? magnitude(sim, 24) : 0;
    plan->result_bytes = one_in(sim, 2) ? magnitude(sim, 24) : 0;
    const uint64_t package_ns = 100 * magnitude(sim, 20);
    for (unsigned v = 0; v < LIMIT_VARIANTS; v++)
        plan->package_ns[v] = package_ns * magnitude(sim, 5);
    plan->startup_ns = 10 * US_NS * magnitude(sim, 14);
    plan->spread = perhaps(sim, 4, 2);
    plan->slow.first = below(sim, plan->count);
    plan->slow.count = perhaps(sim, 4, 4);
    plan->slow_ns = MS_NS * magnitude(sim, 11);
    plan->giant = below(sim, plan->count);
    plan->giant_bytes = perhaps(sim, 8, 9) * MIB;
}

/* Many quick packages, so that batches grow large. */
static struct job_plan in_bulk(struct sim *sim, struct job_plan plan)
{
    plan.count = 10000 + below(sim, 20000);
    plan.package_bytes %= 512;
    plan.result_bytes %= 512;
    for (unsigned v = 0; v < LIMIT_VARIANTS; v++)
        plan.package_ns[v] = 50 * magnitude(sim, 7);
    plan.window = plan.chunk = plan.build_ns = plan.spread = plan.failing = plan.flaky = 0;
    plan.process_ns %= US_NS;
    plan.deadly.count = 0;
    return plan;
}

static void add_job(struct sim *sim)
{
    struct job_plan plan = {0};
    plan_terms(sim, &plan.terms);
    plan_packages(sim, &plan);
    plan.failing = perhaps(sim, 4, 7);
    plan.flaky = perhaps(sim, 4, 6);
    plan.deadly.first = below(sim, plan.count);
    plan.deadly.count = perhaps(sim, 10, 2);
    plan.setup_fails = one_in(sim, 30);
    plan.window = perhaps(sim, 3, 6);
    plan.chunk = perhaps(sim, 2, 6);
    plan.build_ns = perhaps(sim, 4, 22);
    plan.process_ns = perhaps(sim, 4, 22);
    plan.first_wave = one_in(sim, 6) ? below(sim, plan.count) : 0;
    plan.unordered = one_in(sim, 3);
    sim_add_job(sim, one_in(sim, 30) ? in_bulk(sim, plan) : plan);
}

static void trouble_worker(struct sim *sim, struct sim_worker *worker)
{
    const uint64_t dice = below(sim, 12), duration_ns = MS_NS * magnitude(sim, 11);
    if (dice < 3)
        worker_die(worker, duration_ns, dice == 0);
    else if (dice < 6)
        worker_freeze(worker, duration_ns);
    else if (dice < 8)
        worker_lose_device(worker);
    else if (dice < 11)
        worker_kill_executor(worker);
    else
        worker->plan.broken = true;
}

static void cause_mishap(struct sim *sim)
{
    struct sim_client *client = sim->clients[below(sim, sim->client_count)];
    const uint64_t dice = below(sim, 40);
    if (dice < 20)
        trouble_worker(sim, sim->workers[below(sim, sim->worker_count)]);
    else if (dice < 27 && sim->client_count < MOST_JOBS)
        add_job(sim);
    else if (dice < 33)
        client_pause(client, !client->paused);
    else if (dice < 35)
        client_cancel(client);
    else if (dice < 39 && !sim->draining)
        broker_restart(sim);
    else
        broker_drain(sim);
}

/* Those that are left must end while the others stay paused. */
static void await_unpaused(struct sim *sim)
{
    for (uint32_t c = 0; c < sim->client_count; c++)
        if (!sim->clients[c]->paused)
            sim_await(sim, sim->clients[c]);
}

static void run_seed(uint64_t seed)
{
    struct sim *sim = sim_create("random", seed);
    sim->timeline.delay_ns = US_NS * magnitude(sim, 12);
    sim->timeline.jitter_ns = US_NS * perhaps(sim, 2, 12);
    sim->tick_delay_ns = US_NS * perhaps(sim, 2, 10);
    sim->silence_ns = 10 * MS_NS * magnitude(sim, 7);
    sim->merging = one_in(sim, 2);
    for (uint64_t n = 1 + below(sim, 6); n > 0; n--)
        add_worker(sim);
    for (uint64_t n = 1 + below(sim, 4); n > 0; n--)
        add_job(sim);
    for (uint64_t n = below(sim, 12); n > 0; n--) {
        sim_run_steps(sim, magnitude(sim, 9));
        cause_mishap(sim);
    }
    await_unpaused(sim);
    sim_finish(sim);
    sim_destroy(sim);
}

static void any_seed_keeps_the_invariants(void **state)
{
    for (uint64_t seed = first_seed; seed < first_seed + seed_count; seed++)
        run_seed(seed);
    if (first_seed == 0 && seed_count == SEEDS)
        run_seed(25230); /* a large need against a job with two shares on one worker */
}

int main(int argc, char **argv)
{
    if (argc == 3) {
        first_seed = strtoull(argv[1], NULL, 10);
        seed_count = strtoull(argv[2], NULL, 10);
    }
    const struct CMUnitTest tests[] = {cmocka_unit_test(any_seed_keeps_the_invariants)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

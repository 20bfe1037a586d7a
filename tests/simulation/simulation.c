/* Runs a simulation, and notices when it makes no progress. */
#include "tests/simulation/simulation.h"

#include "common/alloc.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define DEADLOCK_NS (600 * SECOND_NS)
#define LIVELOCK_REAL_SECONDS 200

static const char *running;

static void on_alarm(int number)
{
    static const char text[] = ": a step does not end\n";
    const bool told = write(STDERR_FILENO, running, strlen(running)) > 0 &&
                      write(STDERR_FILENO, text, sizeof text - 1) > 0;
    _exit(told ? 1 : 2);
}

void sim_fail(const struct sim *sim, const char *file, int line, const char *condition)
{
    if (sim->tracing)
        trace_state(sim);
    print_error("%s, at %.6f s: expected %s\n", sim->name, (double)sim_now(sim) / SECOND_NS,
                condition);
    _fail(file, line);
    abort();
}

struct sim *sim_create(const char *name, uint64_t seed)
{
    struct sim *sim = must_alloc(1, sizeof *sim);
    *sim = (struct sim){
        .timeline = {.random = seed, .delay_ns = 20 * US_NS},
        .blob = {.references = 1},
        .silence_ns = SECOND_NS,
        .check_every = 1,
        .merging = true,
        .tracing = getenv("SIMULATION_TRACE") != NULL,
    };
    snprintf(sim->name, sizeof sim->name, "%s, seed %llu", name, (unsigned long long)seed);
    running = sim->name;
    signal(SIGALRM, on_alarm);
    alarm(LIVELOCK_REAL_SECONDS);
    broker_start(sim);
    return sim;
}

void sim_progress(struct sim *sim)
{
    sim->progress_ns = sim_now(sim);
    sim->vain_starts = 0;
}

void sim_run_for(struct sim *sim, uint64_t duration_ns)
{
    const uint64_t until_ns = sim_now(sim) + duration_ns;
    while (timeline_step(&sim->timeline, until_ns))
        continue;
    sim->timeline.now_ns = until_ns;
}

void sim_run_steps(struct sim *sim, uint64_t steps)
{
    while (steps-- > 0 && timeline_step(&sim->timeline, NEVER))
        continue;
}

void sim_await(struct sim *sim, const struct sim_client *client)
{
    sim_progress(sim);
    while (!client->finished) {
        const bool no_deadlock = timeline_step(&sim->timeline, sim->progress_ns + DEADLOCK_NS);
        EXPECT(sim, no_deadlock);
    }
}

void sim_finish(struct sim *sim)
{
    for (uint32_t c = 0; c < sim->client_count; c++)
        client_pause(sim->clients[c], false);
    for (uint32_t c = 0; c < sim->client_count; c++)
        sim_await(sim, sim->clients[c]);
    sim_run_for(sim, DEADLOCK_NS);
    check_invariants(sim);
    EXPECT(sim, sim->timeline.count == 0);
    EXPECT(sim, !sim->scheduler->jobs && !sim->scheduler->shares);
    for (uint32_t w = 0; w < sim->worker_count; w++)
        EXPECT(sim, list_empty(&sim->workers[w]->shares));
    for (uint32_t c = 0; c < sim->client_count; c++)
        judge_job(sim->clients[c]);
}

void sim_destroy(struct sim *sim)
{
    scheduler_destroy(sim->scheduler);
    actions_fini(&sim->actions);
    for (uint32_t w = 0; w < sim->worker_count; w++)
        worker_remove(sim->workers[w]);
    for (uint32_t c = 0; c < sim->client_count; c++)
        client_destroy(sim->clients[c]);
    EXPECT(sim, sim->blob.references == 1);
    alarm(0);
    timeline_fini(&sim->timeline);
    free(sim->workers);
    free(sim);
}

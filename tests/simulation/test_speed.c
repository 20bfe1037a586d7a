/* One job on CPU lanes and on GPU lanes that are 50 times as fast. Prints the table of
 * docs/scheduling.md. */
#include "tests/simulation/simulation.h"

#include <stdio.h>

#define SPEEDUP 50
#define TRIP_NS (4 * 20 * US_NS) /* client, broker, worker and back */

/* The scheduler hears of a lane once a batch, so it cannot balance much finer than this. */
#define GRAIN_NS (1.0 * MS_NS)

struct shape {
    uint32_t gpu_nodes, gpus, cpu_nodes, cores; /* GPUs and cores of each node */
};

struct trial {
    struct shape shape;
    uint64_t gpu_ns, count;
};

static uint64_t gpu_lanes(struct shape shape)
{
    return shape.gpu_nodes * shape.gpus;
}

static uint64_t cpu_lanes(struct shape shape)
{
    return (shape.gpu_nodes + shape.cpu_nodes) * shape.cores - gpu_lanes(shape);
}

/* All lanes work from the start, and none starts what it cannot finish in time. */
static uint64_t best_ns(struct trial trial)
{
    uint64_t rounds = 0;
    while (rounds * gpu_lanes(trial.shape) + rounds / SPEEDUP * cpu_lanes(trial.shape) <
           trial.count)
        rounds++;
    return rounds * trial.gpu_ns + TRIP_NS;
}

/* A free lane takes the next package, GPU lanes first, and asking costs it nothing. */
static uint64_t first_come_ns(struct trial trial)
{
    uint64_t end = 0;
    for (uint64_t round = 0, left = trial.count; left > 0; round++) {
        left -= MIN(left, gpu_lanes(trial.shape));
        end = MAX(end, round + 1);
        if (left > 0 && round % SPEEDUP == 0) {
            left -= MIN(left, cpu_lanes(trial.shape));
            end = round + SPEEDUP;
        }
    }
    return end * trial.gpu_ns + TRIP_NS;
}

/* How long the packages take that follow `earlier` ones. */
static uint64_t simulated_ns(struct trial trial, unsigned variants, uint64_t earlier)
{
    const struct shape shape = trial.shape;
    struct sim *sim = sim_create("speed", trial.count);
    sim->check_every = 1000;
    if (shape.cpu_nodes)
        sim_add_workers(sim, shape.cpu_nodes, (struct worker_plan){shape.cores});
    sim_add_workers(sim, shape.gpu_nodes, (struct worker_plan){shape.cores, shape.gpus});
    const struct sim_client *job =
        sim_add_job(sim, (struct job_plan){{{{.milli_gpus = MILLI}, {.cores = 1}}, variants},
                                           .count = earlier + trial.count,
                                           .package_bytes = 16,
                                           .result_bytes = 16,
                                           .package_ns = {trial.gpu_ns, SPEEDUP * trial.gpu_ns},
                                           .first_wave = earlier});
    sim_finish(sim);
    const uint64_t ns = job->last_result_ns - job->wave_ns;
    sim_destroy(sim);
    return ns;
}

/* Times, as multiples of the best possible. */
struct outcome {
    double known, cold, alone;
};

static struct outcome measure(struct trial trial)
{
    const uint64_t cpu_ns = SPEEDUP * trial.gpu_ns;
    const uint64_t round = gpu_lanes(trial.shape) * SPEEDUP + cpu_lanes(trial.shape);
    const uint64_t wave = MAX(4, 50 * MS_NS / cpu_ns) * round;
    const double best = (double)best_ns(trial);
    const struct outcome outcome = {(double)simulated_ns(trial, 2, wave) / best,
                                    (double)simulated_ns(trial, 2, 0) / best,
                                    (double)simulated_ns(trial, 1, 0) / best};
    if (outcome.known > MAX(1.05, 1 + GRAIN_NS / best) ||
        outcome.cold > outcome.alone + (double)cpu_ns / best)
        fail_msg("%llu + %llu lanes, %llu packages of %llu ns: known %.3f, cold %.3f, alone %.3f",
                 (unsigned long long)gpu_lanes(trial.shape),
                 (unsigned long long)cpu_lanes(trial.shape), (unsigned long long)trial.count,
                 (unsigned long long)trial.gpu_ns, outcome.known, outcome.cold, outcome.alone);
    return outcome;
}

static const struct shape shapes[] = {{1, 1, 0, 8}, {1, 4, 3, 16}, {2, 2, 14, 32}};

static void the_finish_is_near_the_best_possible_for_any_count(void **state)
{
    static const uint64_t lengths_ns[] = {20 * US_NS, 200 * US_NS, 5 * MS_NS, 5 * SECOND_NS};
    for (size_t s = 0; s < COUNT_OF(shapes); s++)
        for (size_t l = 0; l < COUNT_OF(lengths_ns); l++)
            for (uint64_t count = 10; count <= MOST_PACKAGES / 100; count += count / 4)
                measure((struct trial){shapes[s], lengths_ns[l], count});
}

static void print_row(struct trial trial)
{
    const struct outcome outcome = measure(trial);
    const double best = (double)best_ns(trial);
    printf("| %llu + %llu | %llu | %.3f s | %.3f | %.3f | %.3f | %.3f |\n",
           (unsigned long long)gpu_lanes(trial.shape), (unsigned long long)cpu_lanes(trial.shape),
           (unsigned long long)trial.count, best / SECOND_NS, outcome.known, outcome.cold,
           outcome.alone, (double)first_come_ns(trial) / best);
}

static void the_finish_is_near_the_best_possible_up_to_a_million(void **state)
{
    puts("| GPU + CPU lanes | packages | best possible | speeds known | from cold | GPUs alone | "
         "first come |");
    for (size_t s = 0; s < COUNT_OF(shapes); s++)
        for (uint64_t count = 10; count <= MOST_PACKAGES; count *= 10)
            print_row((struct trial){shapes[s], MS_NS, count});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_finish_is_near_the_best_possible_for_any_count),
        cmocka_unit_test(the_finish_is_near_the_best_possible_up_to_a_million),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Cores, devices, memory and alternatives between them. */
#include "tests/simulation/simulation.h"

static const struct worker_plan gpu_node = {
    .cores = 12, .gpus = 2, .memory = 16 * GIB, .l3_cores = 4};

static struct job_plan needing(struct needs needs, uint64_t count)
{
    return (struct job_plan){.terms.variants = {needs}, .count = count, .package_ns = {SECOND_NS}};
}

static void needs_decide_how_many_run_at_once(void **state)
{
    static const struct {
        struct needs needs;
        uint64_t lanes;
    } cases[] = {
        {{.cores = 3}, 4},          {{.cores = 3, .within = LEVEL_L3}, 3}, {{.memory = 3 * GIB}, 5},
        {{.milli_gpus = MILLI}, 2}, {{.milli_gpus = 2 * MILLI}, 1},        {{.milli_gpus = 250}, 8},
        {{.milli_gpus = 400}, 4},   {{.cores = 2, .milli_gpus = 100}, 6},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct sim *sim = sim_create("needs", i);
        sim_add_workers(sim, 1, gpu_node);
        const struct sim_client *job = sim_add_job(sim, needing(cases[i].needs, 120));
        sim_finish(sim);
        assert_int_equal(job->lane_starts, cases[i].lanes);
        assert_int_equal(job->finished_ns / SECOND_NS, 120 / cases[i].lanes);
        sim_destroy(sim);
    }
}

static void a_job_that_fits_nowhere_says_what_is_missing(void **state)
{
    static const struct {
        struct job_terms terms;
        const char *message;
    } cases[] = {
        {{{{.cores = 17}}}, "17 cores a package, but the largest worker has 16"},
        {{{{.milli_gpus = 3 * MILLI}}}, "3 GPUs a package, but no worker has more than 2"},
        {{{{.memory = 20 * GIB}}},
         "20.0 GiB of memory a package, but no worker has more than 16.0 GiB"},
        {{{{.cores = 9, .within = LEVEL_L3}}},
         "9 cores within one l3, but no worker has more than 8 in one"},
        {{{{.cores = 14, .milli_gpus = MILLI}}},
         "14 cores, 1 GPUs and 0.0 GiB of memory, but no one worker has them all"},
        {{{{.cores = 17}, {.milli_gpus = 4 * MILLI}}, 2},
         "17 cores a package, but the largest worker has 16; "
         "or 4 GPUs a package, but no worker has more than 2"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct sim *sim = sim_create("misfit", i);
        sim_add_workers(sim, 1, gpu_node);
        sim_add_workers(sim, 1, (struct worker_plan){.cores = 16, .memory = GIB, .l3_cores = 8});
        const struct sim_client *job =
            sim_add_job(sim, (struct job_plan){cases[i].terms, .count = 1});
        sim_finish(sim);
        assert_int_equal(job->error.code, INSPAN_ENOFIT);
        assert_string_equal(job->error.message + strlen("the job needs "), cases[i].message);
        assert_in_range(job->finished_ns, 0, MS_NS);
        sim_destroy(sim);
    }
}

static void jobs_that_need_the_last_device_fail_with_it(void **state)
{
    struct sim *sim = sim_create("last device", 0);
    struct sim_worker *worker = sim_add_workers(sim, 1, (struct worker_plan){4, .gpus = 1});
    const struct job_plan plan = needing((struct needs){.milli_gpus = MILLI}, 5);
    const struct sim_client *running = sim_add_job(sim, plan), *waiting = sim_add_job(sim, plan);
    sim_run_for(sim, 100 * MS_NS);
    worker_lose_device(worker);
    sim_finish(sim);
    assert_int_not_equal(running->error.code, 0);
    assert_string_equal(waiting->error.message, "the job needs a GPU, but no worker has one");
    sim_destroy(sim);
}

static void each_worker_runs_the_alternative_that_it_can(void **state)
{
    struct sim *sim = sim_create("alternatives", 0);
    sim_add_workers(sim, 1, (struct worker_plan){.cores = 16});
    sim_add_workers(sim, 1, (struct worker_plan){.cores = 4, .gpus = 1});
    const struct sim_client *job = sim_add_job(
        sim, (struct job_plan){{{{.cores = 8}, {.milli_gpus = MILLI}, {.cores = 99}}, 3},
                               .count = 40,
                               .package_ns = {SECOND_NS, SECOND_NS / 2}});
    sim_finish(sim);
    assert_int_equal(job->done_by[0], 20);
    assert_int_equal(job->done_by[1], 20);
    sim_destroy(sim);
}

static void a_gpu_lane_displaces_a_cpu_lane_of_its_own_job(void **state)
{
    struct sim *sim = sim_create("upgrade", 0);
    struct sim_worker *worker = sim_add_workers(sim, 1, (struct worker_plan){.cores = 4});
    const struct sim_client *job =
        sim_add_job(sim, (struct job_plan){{{{.cores = 1}, {.milli_gpus = MILLI}}, 2},
                                           .count = 1100,
                                           .package_ns = {500 * MS_NS, 10 * MS_NS}});
    sim_run_for(sim, 700 * MS_NS);
    worker->plan.gpus = 1;
    worker_advertise(worker);
    sim_finish(sim);
    assert_int_equal(job->lane_starts, 5);
    assert_in_range(job->finished_ns, 0, 11500 * MS_NS);
    sim_destroy(sim);
}

/* By their sum the needs fit, but no one device or cache has room. */
static void a_lane_that_finds_only_scraps_does_not_wait_for_ever(void **state)
{
    static const struct needs cases[][2] = {
        {{.milli_gpus = 600}, {.milli_gpus = 600}},
        {{.cores = 3, .within = LEVEL_L3}, {.cores = 2, .within = LEVEL_L3}},
    };
    for (size_t i = 0; i < 2 * COUNT_OF(cases); i++) {
        struct sim *sim = sim_create("scraps", i);
        sim_add_workers(sim, 1, gpu_node);
        struct sim_client *holder = sim_add_job(sim, needing(cases[i / 2][0], 300));
        holder->plan.window = 10;
        sim_run_for(sim, 100 * MS_NS);
        client_pause(holder, i % 2);
        const struct sim_client *late = sim_add_job(sim, needing(cases[i / 2][1], 1));
        sim_await(sim, late);
        assert_in_range(late->finished_ns, 0, 4 * SECOND_NS);
        sim_finish(sim);
        sim_destroy(sim);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(needs_decide_how_many_run_at_once),
        cmocka_unit_test(a_job_that_fits_nowhere_says_what_is_missing),
        cmocka_unit_test(jobs_that_need_the_last_device_fail_with_it),
        cmocka_unit_test(each_worker_runs_the_alternative_that_it_can),
        cmocka_unit_test(a_gpu_lane_displaces_a_cpu_lane_of_its_own_job),
        cmocka_unit_test(a_lane_that_finds_only_scraps_does_not_wait_for_ever),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

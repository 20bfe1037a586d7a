/* Streams of every shape and size. */
#include "tests/simulation/simulation.h"

static const struct worker_plan four_cores = {.cores = 4};

static void each_package_runs_once_whatever_their_number(void **state)
{
    static const uint64_t counts[] = {0, 1, 7, 8, 9}, rounds[] = {0, 1, 1, 1, 2};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        struct sim *sim = sim_create("counts", i);
        sim_add_workers(sim, 2, four_cores);
        const struct sim_client *job =
            sim_add_job(sim, (struct job_plan){.count = counts[i], .package_ns = {SECOND_NS}});
        sim_finish(sim);
        assert_int_equal(job->done_by[0], counts[i]);
        assert_int_equal(job->lane_starts, MIN(counts[i], 8));
        assert_in_range(job->finished_ns, 0, rounds[i] * SECOND_NS + 2 * MS_NS);
        sim_destroy(sim);
    }
}

static void a_slow_first_package_stalls_the_producer(void **state)
{
    struct sim *sim = sim_create("slow head", 0);
    sim->check_every = 16;
    sim_add_workers(sim, 2, four_cores);
    const struct sim_client *job = sim_add_job(sim, (struct job_plan){.count = 1000000000,
                                                                      .package_bytes = 16,
                                                                      .result_bytes = 16,
                                                                      .package_ns = {50},
                                                                      .slow = {0, 1},
                                                                      .slow_ns = 60 * SECOND_NS});
    sim_run_for(sim, 59 * SECOND_NS);
    assert_in_range(job->done, 100000, 2000000);
    sim_finish(sim);
    assert_in_range(job->peak_bytes, 1, 64 * MIB);
    assert_in_range(job->finished_ns, 0, 70 * SECOND_NS);
    sim_destroy(sim);
}

static void slow_packages_in_mid_stream_spread_over_all_lanes(void **state)
{
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct sim *sim = sim_create("jump", seed);
        sim_add_workers(sim, 4, four_cores);
        const uint64_t first = 100000 + random_below(&sim->timeline, 400000);
        const struct sim_client *job =
            sim_add_job(sim, (struct job_plan){.count = seed % 2 ? first + 64 : 1000000,
                                               .package_ns = {US_NS},
                                               .slow = {first, 64},
                                               .slow_ns = SECOND_NS});
        sim_finish(sim);
        assert_in_range(job->finished_ns, 4 * SECOND_NS, 4500 * MS_NS);
        sim_destroy(sim);
    }
}

static void one_slow_package_in_a_batch_holds_only_its_own_lane(void **state)
{
    struct sim *sim = sim_create("slow in a batch", 0);
    sim_add_workers(sim, 1, four_cores);
    const struct sim_client *job = sim_add_job(sim, (struct job_plan){.count = 3000000,
                                                                      .package_ns = {US_NS},
                                                                      .slow = {300777, 1},
                                                                      .slow_ns = SECOND_NS,
                                                                      .unordered = true});
    sim_finish(sim);
    assert_in_range(job->finished_ns, 0, 1100 * MS_NS);
    sim_destroy(sim);
}

static uint64_t efficiency_percent(struct job_plan plan)
{
    struct sim *sim = sim_create("efficiency", 0);
    sim->check_every = 16;
    sim_add_workers(sim, 2, four_cores);
    const struct sim_client *job = sim_add_job(sim, plan);
    sim_finish(sim);
    uint64_t work_ns = 0;
    for (uint64_t index = 0; index < plan.count; index++)
        work_ns += workload_ns(&plan, 0, index, &(uint64_t){1});
    const uint64_t percent = 100 * work_ns / (sim->cores * job->finished_ns);
    sim_destroy(sim);
    return percent;
}

static void lanes_stay_busy_with_short_and_with_mixed_packages(void **state)
{
    const struct job_plan short_ones = {.count = 1000000, .package_ns = {10 * US_NS}};
    const struct job_plan mixed = {.count = 10000, .package_ns = {US_NS}, .spread = 17};
    assert_in_range(efficiency_percent(short_ones), 98, 100);
    assert_in_range(efficiency_percent(mixed), 95, 100);
}

static void a_client_that_stops_reading_stalls_only_its_own_job(void **state)
{
    struct sim *sim = sim_create("paused", 0);
    sim_add_workers(sim, 2, four_cores);
    struct sim_client *paused = sim_add_job(
        sim, (struct job_plan){.count = 2000, .result_bytes = MIB, .package_ns = {MS_NS}});
    sim_run_for(sim, 20 * MS_NS);
    client_pause(paused, true);
    const struct sim_client *other =
        sim_add_job(sim, (struct job_plan){.count = 800, .package_ns = {10 * MS_NS}});
    sim_await(sim, other);
    assert_in_range(other->finished_ns - other->opened_ns, 0, 1050 * MS_NS);
    assert_in_range(paused->peak_bytes, MIB, 64 * MIB);
    assert_false(paused->finished);
    sim_finish(sim);
    sim_destroy(sim);
}

static void packages_and_results_larger_than_any_window_arrive(void **state)
{
    struct sim *sim = sim_create("large", 0);
    sim_add_workers(sim, 2, four_cores);
    sim_add_job(sim,
                (struct job_plan){
                    .count = 100000, .package_ns = {US_NS}, .giant = 5000, .giant_bytes = GIB});
    sim_add_job(sim, (struct job_plan){.count = 50,
                                       .package_bytes = GIB,
                                       .result_bytes = GIB,
                                       .package_ns = {MS_NS},
                                       .spread = 6});
    sim_finish(sim);
    sim_destroy(sim);
}

static void a_window_of_one_costs_one_round_trip_a_package(void **state)
{
    struct sim *sim = sim_create("window of one", 0);
    sim_add_workers(sim, 2, four_cores);
    const struct sim_client *job =
        sim_add_job(sim, (struct job_plan){.count = 1000, .package_ns = {US_NS}, .window = 1});
    sim_finish(sim);
    assert_in_range(job->finished_ns, 0, 1000 * (4 * sim->timeline.delay_ns + US_NS) + 2 * MS_NS);
    assert_int_equal(job->lane_starts, 1);
    sim_destroy(sim);
}

static void more_packages_than_32_bits_can_count(void **state)
{
    struct sim *sim = sim_create("many packages", 0);
    sim->check_every = 16;
    sim_add_workers(sim, 2, four_cores);
    const struct sim_client *job = sim_add_job(
        sim, (struct job_plan){.count = 5000000000, .package_bytes = 1, .package_ns = {20}});
    sim_finish(sim);
    assert_in_range(job->peak_bytes, 1, 64 * MIB);
    sim_destroy(sim);
}

static void ten_thousand_workers_of_which_some_die(void **state)
{
    struct sim *sim = sim_create("many workers", 0);
    sim->check_every = 100000;
    sim->tick_delay_ns = 100 * US_NS;
    sim->timeline.jitter_ns = MS_NS;
    sim_add_workers(sim, 10000, four_cores);
    const struct job_plan plan = {.count = 200000, .package_ns = {SECOND_NS}, .failing = 1000};
    const struct sim_client *first = sim_add_job(sim, plan), *second = sim_add_job(sim, plan);
    sim_run_for(sim, 3500 * MS_NS);
    for (uint32_t w = 0; w < sim->worker_count; w += 100)
        worker_die(sim->workers[w], NEVER, false);
    sim_finish(sim);
    assert_in_range(MAX(first->finished_ns, second->finished_ns), 0, 13 * SECOND_NS);
    sim_destroy(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_package_runs_once_whatever_their_number),
        cmocka_unit_test(a_slow_first_package_stalls_the_producer),
        cmocka_unit_test(slow_packages_in_mid_stream_spread_over_all_lanes),
        cmocka_unit_test(one_slow_package_in_a_batch_holds_only_its_own_lane),
        cmocka_unit_test(lanes_stay_busy_with_short_and_with_mixed_packages),
        cmocka_unit_test(a_client_that_stops_reading_stalls_only_its_own_job),
        cmocka_unit_test(packages_and_results_larger_than_any_window_arrive),
        cmocka_unit_test(a_window_of_one_costs_one_round_trip_a_package),
        cmocka_unit_test(more_packages_than_32_bits_can_count),
        cmocka_unit_test(ten_thousand_workers_of_which_some_die),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* How jobs share a cluster. */
#include "tests/simulation/simulation.h"

#define PLENTY 100000000

static const uint64_t lengths_ns[] = {10 * US_NS, MS_NS, 20 * MS_NS, 300 * MS_NS};

static struct sim_client *add_endless(struct sim *sim, uint64_t package_ns, int priority)
{
    return sim_add_job(
        sim,
        (struct job_plan){.terms.priority = priority, .count = PLENTY, .package_ns = {package_ns}});
}

/* How many lanes each job keeps busy over the next while, in hundredths. */
static void measure(struct sim *sim, uint64_t duration_ns, uint64_t *lanes)
{
    for (uint32_t c = 0; c < sim->client_count; c++)
        lanes[c] = sim->clients[c]->done;
    sim_run_for(sim, duration_ns);
    for (uint32_t c = 0; c < sim->client_count; c++) {
        const struct sim_client *client = sim->clients[c];
        lanes[c] = 100 * (client->done - lanes[c]) * client->plan.package_ns[0] / duration_ns;
    }
}

static void cancel_all(struct sim *sim)
{
    for (uint32_t c = 0; c < sim->client_count; c++)
        client_cancel(sim->clients[c]);
    sim_finish(sim);
    sim_destroy(sim);
}

static void equal_jobs_get_equal_shares_and_keep_them(void **state)
{
    struct sim *sim = sim_create("equal", 0);
    sim_add_workers(sim, 3, (struct worker_plan){.cores = 8});
    for (size_t i = 0; i < COUNT_OF(lengths_ns); i++) {
        add_endless(sim, lengths_ns[COUNT_OF(lengths_ns) - 1 - i], 0);
        sim_run_for(sim, 400 * MS_NS);
    }
    uint64_t lanes[MOST_JOBS] = {0}, starts = 0;
    measure(sim, 3 * SECOND_NS, lanes);
    for (uint32_t c = 0; c < sim->client_count; c++) {
        assert_in_range(lanes[c], 580, 620);
        starts += sim->clients[c]->lane_starts;
    }
    assert_in_range(starts, 0, 2 * (24 + 12 + 8 + 6) - 24);
    cancel_all(sim);
}

static void more_jobs_than_lanes_take_turns(void **state)
{
    for (size_t i = 0; i < COUNT_OF(lengths_ns); i++) {
        struct sim *sim = sim_create("turns", i);
        sim_add_workers(sim, 1 + i % 2, (struct worker_plan){.cores = 2 - i % 2});
        for (int j = 0; j < 5; j++)
            add_endless(sim, lengths_ns[i], 0);
        uint64_t lanes[MOST_JOBS] = {0};
        measure(sim, 15 * SECOND_NS, lanes);
        for (uint32_t c = 0; c < sim->client_count; c++) {
            assert_in_range(lanes[c], 35, 45);
            assert_in_range(sim->clients[c]->first_result_ns, 1, SECOND_NS);
            assert_in_range(sim->clients[c]->lane_starts, 2, 35);
        }
        cancel_all(sim);
    }
}

static void priority_wins_and_then_gives_the_lanes_back(void **state)
{
    for (size_t i = 0; i < COUNT_OF(lengths_ns); i++) {
        struct sim *sim = sim_create("priority", i);
        sim_add_workers(sim, 2, (struct worker_plan){.cores = 4});
        add_endless(sim, lengths_ns[i], 0);
        sim_run_for(sim, SECOND_NS);
        const struct sim_client *urgent = sim_add_job(
            sim, (struct job_plan){.terms.priority = 1, .count = 800, .package_ns = {10 * MS_NS}});
        sim_await(sim, urgent);
        assert_in_range(urgent->finished_ns - urgent->opened_ns, 0, 1020 * MS_NS + lengths_ns[i]);
        uint64_t lanes[MOST_JOBS] = {0};
        measure(sim, 3050 * MS_NS, lanes);
        assert_in_range(lanes[0], 780, 810);
        cancel_all(sim);
    }
}

static void a_job_that_needs_many_cores_is_not_starved(void **state)
{
    for (size_t i = 0; i < COUNT_OF(lengths_ns); i++) {
        struct sim *sim = sim_create("wide", i);
        sim_add_workers(sim, 2, (struct worker_plan){.cores = 8});
        for (int j = 0; j < 3; j++)
            sim_add_job(sim, (struct job_plan){
                                 .count = PLENTY, .package_ns = {lengths_ns[i] / 4}, .spread = 2});
        sim_run_for(sim, SECOND_NS);
        const struct sim_client *wide = sim_add_job(
            sim, (struct job_plan){
                     .terms.variants = {{.cores = 8}}, .count = 10, .package_ns = {100 * MS_NS}});
        sim_run_for(sim, 1500 * MS_NS + 2 * lengths_ns[i]);
        assert_true(wide->finished);
        cancel_all(sim);
    }
}

static void small_jobs_are_not_starved_by_one_that_takes_the_whole_worker(void **state)
{
    for (size_t i = 0; i < COUNT_OF(lengths_ns); i++) {
        struct sim *sim = sim_create("wide and narrow", i);
        sim_add_workers(sim, 1, (struct worker_plan){.cores = 8});
        sim_add_job(sim, (struct job_plan){.terms.variants = {{.cores = 8}},
                                           .count = PLENTY,
                                           .package_ns = {lengths_ns[i]}});
        add_endless(sim, lengths_ns[i], 0);
        uint64_t lanes[MOST_JOBS] = {0};
        measure(sim, 6 * SECOND_NS, lanes);
        assert_in_range(8 * lanes[0], 300, 500);
        assert_in_range(lanes[1], 300, 500);
        cancel_all(sim);
    }
}

static void gpu_jobs_that_wait_do_not_hold_cpu_jobs(void **state)
{
    struct sim *sim = sim_create("gpu queue", 0);
    sim_add_workers(sim, 1, (struct worker_plan){.cores = 8, .gpus = 1});
    for (int j = 0; j < 3; j++)
        sim_add_job(sim, (struct job_plan){.terms.variants = {{.milli_gpus = MILLI}},
                                           .count = 100,
                                           .package_ns = {10 * SECOND_NS}});
    sim_run_for(sim, SECOND_NS);
    const struct sim_client *cpu =
        sim_add_job(sim, (struct job_plan){.count = 700, .package_ns = {10 * MS_NS}});
    sim_await(sim, cpu);
    assert_in_range(cpu->finished_ns - cpu->opened_ns, 0, 1020 * MS_NS);
    cancel_all(sim);
}

static void an_open_job_without_work_gives_up_its_lanes(void **state)
{
    struct sim *sim = sim_create("idle", 0);
    sim_add_workers(sim, 2, (struct worker_plan){.cores = 4});
    struct sim_client *idle = sim_add_job(
        sim, (struct job_plan){
                 .terms.priority = 5, .count = 200, .first_wave = 100, .package_ns = {MS_NS}});
    sim_run_for(sim, MS_NS);
    client_pause(idle, true);
    sim_run_for(sim, SECOND_NS);
    const struct sim_client *busy =
        sim_add_job(sim, (struct job_plan){.count = 8, .package_ns = {SECOND_NS}});
    sim_await(sim, busy);
    assert_in_range(busy->finished_ns - busy->opened_ns, 0, 1015 * MS_NS);
    sim_finish(sim);
    sim_destroy(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_jobs_get_equal_shares_and_keep_them),
        cmocka_unit_test(more_jobs_than_lanes_take_turns),
        cmocka_unit_test(priority_wins_and_then_gives_the_lanes_back),
        cmocka_unit_test(a_job_that_needs_many_cores_is_not_starved),
        cmocka_unit_test(small_jobs_are_not_starved_by_one_that_takes_the_whole_worker),
        cmocka_unit_test(gpu_jobs_that_wait_do_not_hold_cpu_jobs),
        cmocka_unit_test(an_open_job_without_work_gives_up_its_lanes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Limits on lanes, and on time. */
#include "tests/simulation/simulation.h"

static struct sim_client *add(struct sim *sim, struct job_terms terms, uint64_t count,
                              uint64_t package_ns)
{
    return sim_add_job(
        sim, (struct job_plan){.terms = terms, .count = count, .package_ns = {package_ns}});
}

static void end(struct sim *sim)
{
    sim_finish(sim);
    sim_destroy(sim);
}

static void a_limit_is_kept_and_used(void **state)
{
    struct sim *sim = sim_create("limit", 0);
    sim_add_workers(sim, 3, (struct worker_plan){.cores = 4});
    const struct sim_client *job = add(sim, (struct job_terms){.most_lanes = 5}, 50, SECOND_NS);
    sim_await(sim, job);
    assert_in_range(job->finished_ns, 10 * SECOND_NS, 10 * SECOND_NS + 100 * MS_NS);
    end(sim);
}

static void equal_jobs_share_a_pool_and_leave_the_cores_to_others(void **state)
{
    struct sim *sim = sim_create("pool", 0);
    sim_add_workers(sim, 2, (struct worker_plan){.cores = 6});
    const struct sim_client *first = add(sim, (struct job_terms){.pools = 1}, 1000, 100 * MS_NS);
    sim_run_for(sim, SECOND_NS);
    const struct sim_client *second = add(sim, (struct job_terms){.pools = 1}, 1000, 100 * MS_NS);
    const struct sim_client *other = add(sim, (struct job_terms){0}, 1000, 100 * MS_NS);
    sim_run_for(sim, 10 * SECOND_NS);
    assert_in_range(first->done, 230, 245);
    assert_in_range(second->done, 190, 200);
    assert_in_range(other->done, 780, 800);
    end(sim);
}

static void a_job_that_is_not_read_gives_up_its_part_of_a_pool(void **state)
{
    struct sim *sim = sim_create("idle", 0);
    sim_add_workers(sim, 1, (struct worker_plan){.cores = 8});
    struct sim_client *paused =
        sim_add_job(sim, (struct job_plan){.terms = {.pools = 1, .priority = 1},
                                           .count = 100,
                                           .window = 8,
                                           .package_ns = {100 * MS_NS}});
    client_pause(paused, true);
    sim_run_for(sim, SECOND_NS);
    const struct sim_client *job = add(sim, (struct job_terms){.pools = 1}, 40, 100 * MS_NS);
    sim_await(sim, job);
    assert_in_range(job->finished_ns - job->opened_ns, SECOND_NS, 1300 * MS_NS);
    client_pause(paused, false);
    end(sim);
}

static void no_package_starts_that_cannot_finish(void **state)
{
    struct sim *sim = sim_create("measured", 0);
    sim_add_workers(sim, 2, (struct worker_plan){.cores = 2, .ends_ns = 35 * SECOND_NS});
    const struct sim_client *job = add(sim, (struct job_terms){0}, 100, 10 * SECOND_NS);
    sim_await(sim, job);
    assert_int_equal(job->error.code, INSPAN_ESTOPPED);
    assert_int_equal(job->done, 12);
    assert_in_range(job->finished_ns, 30 * SECOND_NS, 31 * SECOND_NS);
    end(sim);
}

static void work_goes_to_the_allocation_that_has_time(void **state)
{
    struct sim *sim = sim_create("stated", 0);
    sim_add_workers(sim, 1, (struct worker_plan){.cores = 4, .ends_ns = 5 * SECOND_NS});
    sim_add_workers(sim, 1, (struct worker_plan){.cores = 1});
    const struct sim_client *job =
        add(sim, (struct job_terms){.expected_ns = 10 * SECOND_NS}, 4, SECOND_NS);
    sim_await(sim, job);
    assert_int_equal(job->done, 4);
    assert_int_equal(sim->scheduler->workers[0]->done, 0);
    end(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_limit_is_kept_and_used),
        cmocka_unit_test(equal_jobs_share_a_pool_and_leave_the_cores_to_others),
        cmocka_unit_test(a_job_that_is_not_read_gives_up_its_part_of_a_pool),
        cmocka_unit_test(no_package_starts_that_cannot_finish),
        cmocka_unit_test(work_goes_to_the_allocation_that_has_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Who is blamed when something fails. */
#include "tests/simulation/simulation.h"

#define CASES 300

static const struct worker_plan four_cores = {.cores = 4};

/* A job with no faults of its own, of any pace and window, in a cluster of any timing. */
static struct job_plan some_job(struct sim *sim)
{
    struct timeline *timeline = &sim->timeline;
    timeline->jitter_ns = random_below(timeline, 2) * MS_NS;
    struct job_plan plan = {.count = 200};
    plan.terms.on_error = random_below(timeline, 3);
    plan.terms.retries = random_below(timeline, 3);
    plan.package_ns[0] = US_NS << random_below(timeline, 22);
    plan.window = random_below(timeline, 2) << random_below(timeline, 5);
    return plan;
}

static void assert_mentions(const char *text, const char *words)
{
    if (!strstr(text, words))
        fail_msg("\"%s\" does not say \"%s\"", text, words);
}

static void setup_that_fails_everywhere_fails_the_job_at_once(void **state)
{
    for (uint64_t count = 1; count <= 10000; count *= 100) {
        struct sim *sim = sim_create("setup everywhere", count);
        sim_add_workers(sim, 5, four_cores);
        const struct sim_client *job =
            sim_add_job(sim, (struct job_plan){.count = count, .setup_fails = true});
        sim_finish(sim);
        assert_int_equal(job->error.code, INSPAN_ESETUP);
        assert_mentions(job->error.message, "`setup` failed");
        assert_in_range(job->finished_ns, 0, 10 * MS_NS);
        sim_destroy(sim);
    }
}

static void a_bad_node_is_set_aside_and_the_job_succeeds(void **state)
{
    for (uint64_t seed = 0; seed < CASES; seed++) {
        struct sim *sim = sim_create("bad node", seed);
        const bool setup = seed % 3 == 0;
        struct worker_plan bad = {.cores = 4, .setup_fails = setup, .broken = !setup};
        sim_add_workers(sim, 1, bad);
        bad.same_node = seed % 2;
        sim_add_workers(sim, 1, bad);
        sim_add_workers(sim, 1 + seed % 4, four_cores);
        const struct sim_client *job = sim_add_job(sim, some_job(sim));
        sim_finish(sim);
        EXPECT(sim, job->done == job->plan.count && job->error.code == 0);
        if (setup || job->plan.terms.retries == 0)
            assert_mentions(job->notices, "node0 is set aside");
        assert_null(strstr(job->notices, "node2"));
        sim_destroy(sim);
    }
}

/* A failure or two on a node that has worked well look like the packages' own. */
static void a_node_that_breaks_in_mid_job_wrongs_at_most_two_packages(void **state)
{
    for (uint64_t seed = 0; seed < CASES; seed++) {
        struct sim *sim = sim_create("breaking node", seed);
        struct sim_worker *worker = sim_add_workers(sim, 3, four_cores);
        const struct sim_client *job = sim_add_job(sim, some_job(sim));
        while (job->done < 20)
            sim_run_steps(sim, 1);
        worker->plan.broken = true;
        sim_finish(sim);
        EXPECT(sim, job->wronged <= 2 && job->error.code == 0);
        sim_destroy(sim);
    }
}

static void a_trial_runs_although_later_results_fill_the_window(void **state)
{
    for (uint64_t seed = 0; seed < CASES; seed++) {
        struct sim *sim = sim_create("trial in a full window", seed);
        sim_add_workers(sim, 1, (struct worker_plan){.cores = 4, .broken = true});
        sim_add_workers(sim, 2, four_cores);
        struct job_plan plan = some_job(sim);
        plan.result_bytes = 8 * MIB;
        plan.failing = 2 + seed % 8;
        sim_add_job(sim, plan);
        sim_finish(sim);
        sim_destroy(sim);
    }
}

static uint64_t count_doomed(const struct job_plan *plan, uint64_t *first)
{
    uint64_t count = 0;
    for (uint64_t index = plan->count; index-- > 0;) {
        if (workload_fate(plan, index, plan->terms.retries) != FATE_SUCCESS) {
            *first = index;
            count++;
        }
    }
    return count;
}

static void packages_that_fail_anywhere_cost_no_node_its_place(void **state)
{
    for (uint64_t seed = 0; seed < CASES; seed++) {
        struct sim *sim = sim_create("own failures", seed);
        sim_add_workers(sim, 1 + seed % 5, four_cores);
        struct job_plan plan = some_job(sim);
        plan.failing = 1U << seed % 7;
        plan.flaky = 5;
        const struct sim_client *job = sim_add_job(sim, plan);
        sim_finish(sim);
        uint64_t first = UINT64_MAX;
        const uint64_t doomed = count_doomed(&plan, &first);
        EXPECT(sim, plan.terms.on_error == ON_ERROR_STOP ? job->stop_index == first
                                                         : job->failed == doomed);
        EXPECT(sim, job->error.code == 0 && job->notices[0] == '\0');
        sim_destroy(sim);
    }
}

static void stop_hands_out_no_more_after_a_failure(void **state)
{
    for (uint32_t nodes = 1; nodes <= 4; nodes++) {
        struct sim *sim = sim_create("stop", nodes);
        sim_add_workers(sim, nodes, four_cores);
        const struct sim_client *job =
            sim_add_job(sim, (struct job_plan){.terms.on_error = ON_ERROR_STOP,
                                               .count = 10000,
                                               .package_ns = {100 * MS_NS},
                                               .failing = 200});
        sim_finish(sim);
        assert_in_range(job->done, job->stop_index, job->stop_index + 2 * sim->cores);
        sim_destroy(sim);
    }
}

static void only_the_package_that_takes_its_worker_down_is_failed(void **state)
{
    for (uint64_t seed = 0; seed < CASES; seed++) {
        struct sim *sim = sim_create("deadly", seed);
        sim_add_workers(sim, 1 + seed % 3, four_cores);
        struct job_plan plan = some_job(sim);
        const struct sim_client *bystander = sim_add_job(sim, plan);
        plan.deadly = (struct stretch){seed % plan.count, 1};
        const struct sim_client *job = sim_add_job(sim, plan);
        sim_finish(sim);
        EXPECT(sim, job->failed == 1 && bystander->done == plan.count);
        sim_destroy(sim);
    }
}

static void lost_islands_killed_executors_and_failed_devices_cost_nothing(void **state)
{
    struct sim *sim = sim_create("not their fault", 0);
    struct sim_worker *worker = sim_add_workers(sim, 1, (struct worker_plan){2, .gpus = 2});
    const struct sim_client *job = sim_add_job(
        sim,
        (struct job_plan){{{{.milli_gpus = MILLI}}}, .count = 2, .package_ns = {9 * SECOND_NS}});
    for (int round = 0; round < 5; round++) {
        sim_run_for(sim, 2 * SECOND_NS);
        worker_kill_executor(worker);
        sim_run_for(sim, SECOND_NS);
        worker_die(worker, MS_NS, true);
    }
    sim_run_for(sim, 2 * SECOND_NS);
    worker_lose_device(worker);
    sim_finish(sim);
    assert_int_equal(job->done, 2);
    assert_mentions(job->notices, "a device of node0 is set aside");
    sim_destroy(sim);
}

static void a_drain_lets_running_packages_finish(void **state)
{
    struct sim *sim = sim_create("drain", 0);
    sim_add_workers(sim, 2, four_cores);
    const struct sim_client *job =
        sim_add_job(sim, (struct job_plan){.count = 100, .package_ns = {20 * MS_NS}});
    sim_run_for(sim, 50 * MS_NS);
    broker_drain(sim);
    sim_finish(sim);
    assert_int_equal(job->error.code, INSPAN_ESTOPPED);
    assert_int_equal(job->done, 24);
    assert_int_equal(job->failed, 0);
    sim_destroy(sim);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(setup_that_fails_everywhere_fails_the_job_at_once),
        cmocka_unit_test(a_bad_node_is_set_aside_and_the_job_succeeds),
        cmocka_unit_test(a_node_that_breaks_in_mid_job_wrongs_at_most_two_packages),
        cmocka_unit_test(a_trial_runs_although_later_results_fill_the_window),
        cmocka_unit_test(packages_that_fail_anywhere_cost_no_node_its_place),
        cmocka_unit_test(stop_hands_out_no_more_after_a_failure),
        cmocka_unit_test(only_the_package_that_takes_its_worker_down_is_failed),
        cmocka_unit_test(lost_islands_killed_executors_and_failed_devices_cost_nothing),
        cmocka_unit_test(a_drain_lets_running_packages_finish),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

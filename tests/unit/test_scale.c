/* The decisions of `inspan scale`. */
#include "cli/scale/demand.h"
#include "cli/scale/policy.h"
#include "common/util.h"
#include "tests/unit/chance.h"

#include <stdio.h>

#define CPU_NODES "[{'workers': 2, 'cores': 8, 'gpus': 0, 'memory': 1000}]"
#define MIXED_NODES                                                                                \
    "[{'workers': 1, 'cores': 8, 'gpus': 0, 'memory': 1000},"                                      \
    " {'workers': 1, 'cores': 8, 'gpus': 2, 'memory': 1000}]"

static json_t *parse(const char *format, const char *part)
{
    char text[1024];
    snprintf(text, sizeof text, format, part);
    for (char *at = text; *at; at++)
        *at = *at == '\'' ? '"' : *at;
    json_t *value = json_loads(text, 0, NULL);
    assert_non_null(value);
    return value;
}

/* `job` overrides the fields of 160 waiting packages of one core. */
static unsigned demand(const char *job, const char *nodes)
{
    json_t *jobs =
        parse("[{'state': 'waiting', 'runnable': 160, 'variants': [{'cores': 1}], %s}]", job);
    json_t *kinds = nodes ? parse("%s", nodes) : NULL;
    const unsigned allocations = demand_of(jobs, kinds);
    json_decref(jobs);
    json_decref(kinds);
    return allocations;
}

static void demand_follows_what_an_allocation_holds(void **state)
{
    assert_int_equal(demand("'lanes': 0", NULL), 1);
    assert_int_equal(demand("'runnable': 0", NULL), 0);
    assert_int_equal(demand("'lanes': 0", CPU_NODES), 10);
    assert_int_equal(demand("'runnable': 161", CPU_NODES), 11);
    assert_int_equal(demand("'state': 'cancelled'", CPU_NODES), 0);
    assert_int_equal(demand("'variants': [{'cores': 3}]", CPU_NODES), 40);
    assert_int_equal(demand("'variants': [{'cores': 9}]", CPU_NODES), 0);
    assert_int_equal(demand("'variants': [{'cores': 1, 'memory': 400}]", CPU_NODES), 40);
    assert_int_equal(demand("'variants': [{'cores': 0}], 'per_node': 40", CPU_NODES), 2);
    assert_int_equal(demand("'variants': [{'cores': 1, 'gpus': 1}]", CPU_NODES), 0);
    assert_int_equal(demand("'variants': [{'cores': 1, 'gpus': 1}]", MIXED_NODES), 80);
    assert_int_equal(demand("'variants': [{'cores': 1, 'gpus': 0.4}]", MIXED_NODES), 40);
    assert_int_equal(demand("'variants': [{'cores': 1, 'gpus': 1}, {'cores': 4}]", CPU_NODES), 40);
}

static void demand_keeps_to_limits_and_to_what_is_worth_it(void **state)
{
    assert_int_equal(demand("'lanes_allowed': 20", CPU_NODES), 2);
    assert_int_equal(demand("'lanes_allowed': 16, 'lanes': 16", CPU_NODES), 0);
#define TAKING(seconds) "'variants': [{'cores': 1, 'package_s': " #seconds "}], "
    assert_int_equal(demand(TAKING(1) "'total': 160, 'lanes': 16", CPU_NODES), 0);
    assert_int_equal(demand(TAKING(0.001) "'total': 160, 'lanes': 0", CPU_NODES), 1);
    assert_int_equal(demand(TAKING(12) "'total': 160, 'lanes': 16", CPU_NODES), 1);
    assert_int_equal(demand(TAKING(1) "'total': 1000000, 'lanes': 16", CPU_NODES), 10);
    assert_int_equal(demand(TAKING(0.2) "'total': 0, 'lanes': 16", CPU_NODES), 1);
}

static void a_lull_does_not_cost_a_place_in_the_queue(void **state)
{
    struct policy policy = {.most = 5, .idle_ms = 100};
    const struct census census = {.queued = 3, .spare = 1};
    assert_int_equal(policy_decide(&policy, census, 0, 1000).cancel, 0);
    assert_int_equal(policy_decide(&policy, census, 4, 1099).cancel, 0);
    assert_int_equal(policy_decide(&policy, census, 0, 1100).cancel, 0);
    assert_int_equal(policy_decide(&policy, census, 2, 1200).cancel, 2);
}

/* Returns how long it then submits nothing. */
static uint64_t pause_after(struct policy *policy, enum experience experience, uint64_t *now_ms)
{
    const uint64_t since_ms = *now_ms;
    policy_note(policy, experience, *now_ms);
    policy_note(policy, experience, *now_ms);
    while (policy_decide(policy, (struct census){0}, 9, *now_ms).submit == 0)
        *now_ms += 1000;
    return *now_ms - since_ms;
}

static void failures_double_the_pause_and_end_in_giving_up(void **state)
{
    struct policy policy = {.most = 9, .idle_ms = 100, .pause_ms = 1000};
    uint64_t now_ms = 0;
    for (unsigned i = 0; i < POLICY_MOST_FAILURES; i++) {
        assert_false(policy_decide(&policy, (struct census){0}, 9, now_ms).give_up);
        assert_int_equal(pause_after(&policy, EXPERIENCE_FAILED, &now_ms), 1000U << i);
        assert_int_equal(policy_decide(&policy, (struct census){0}, 9, now_ms).submit, 1);
    }
    assert_true(policy_decide(&policy, (struct census){0}, 9, now_ms).give_up);
    assert_false(policy_decide(&policy, (struct census){.working = 1}, 9, now_ms).give_up);
    policy_note(&policy, EXPERIENCE_WORKED, now_ms);
    assert_int_equal(policy_decide(&policy, (struct census){0}, 9, now_ms).submit,
                     POLICY_MOST_AT_ONCE);
}

static void a_full_queue_is_never_a_reason_to_give_up(void **state)
{
    struct policy policy = {.most = 9, .idle_ms = 100, .pause_ms = 1000};
    uint64_t now_ms = 0, pause_ms = 0;
    for (int i = 0; i < 100; i++)
        pause_ms = pause_after(&policy, EXPERIENCE_DEFERRED, &now_ms);
    assert_int_equal(pause_ms, POLICY_LONGEST_PAUSE_MS);
    assert_false(policy_decide(&policy, (struct census){0}, 9, now_ms).give_up);
}

/* A scheduler and a broker, in which things happen by chance. */
struct world {
    struct policy policy;
    struct census census;
    unsigned needed; /* allocations that the work could keep busy */
    bool starts, faulty;
    uint64_t now_ms;
};

static bool move(unsigned *from, unsigned *to, uint32_t one_in)
{
    if (*from == 0 || below(one_in) != 0)
        return false;
    --*from;
    ++*to;
    return true;
}

static unsigned alive(struct census census)
{
    return census.queued + census.spare + census.working + census.leaving;
}

static void live(struct world *world, unsigned ticks)
{
    struct census *census = &world->census;
    for (unsigned gone = 0; ticks-- > 0; world->now_ms += 1000) {
        if (world->starts)
            move(&census->queued, &census->spare, 3);
        if (world->faulty && move(&census->spare, &census->leaving, 4))
            policy_note(&world->policy, EXPERIENCE_FAILED, world->now_ms);
        if (census->working < world->needed && move(&census->spare, &census->working, 1))
            policy_note(&world->policy, EXPERIENCE_WORKED, world->now_ms);
        if (census->working > world->needed)
            move(&census->working, &census->spare, 1);
        if (census->working >= world->needed)
            move(&census->spare, &census->leaving, 5);
        move(&census->leaving, &gone, 2);

        const unsigned wanted = world->needed - MIN(world->needed, census->working);
        const struct decision decision =
            policy_decide(&world->policy, *census, wanted, world->now_ms);
        assert_true(decision.cancel <= census->queued);
        assert_false(decision.submit && decision.cancel);
        census->queued += decision.submit - decision.cancel;
        census->leaving += decision.cancel;
        assert_true(alive(*census) <= world->policy.most);
        assert_true(!decision.submit || census->queued + census->spare <= wanted);
        assert_true(!decision.cancel || census->queued + census->spare >= wanted);
    }
}

static void any_history_settles_at_the_need_and_then_at_nothing(void **state)
{
    for (int round = 0; round < 300; round++) {
        struct world world = {.policy = {1 + below(30), 1000 + below(20000), 1000}};
        for (int phase = 0; phase < 10; phase++) {
            world.needed = below(40);
            world.starts = below(3) > 0;
            world.faulty = below(3) == 0;
            live(&world, below(60));
        }
        world.starts = true;
        world.faulty = false;
        live(&world, 1200);
        assert_int_equal(world.census.working, MIN(world.needed, world.policy.most));
        world.needed = 40;
        world.starts = false;
        live(&world, 10);
        world.needed = 0;
        live(&world, 600);
        assert_int_equal(alive(world.census), 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(demand_follows_what_an_allocation_holds),
        cmocka_unit_test(demand_keeps_to_limits_and_to_what_is_worth_it),
        cmocka_unit_test(a_lull_does_not_cost_a_place_in_the_queue),
        cmocka_unit_test(failures_double_the_pause_and_end_in_giving_up),
        cmocka_unit_test(a_full_queue_is_never_a_reason_to_give_up),
        cmocka_unit_test(any_history_settles_at_the_need_and_then_at_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "tests/unit/machine_fixture.h"

#include "topology/network.h"

/* The groups of one level as "cpus/cores", rank by rank. */
static const char *groups(struct node *node, enum level level)
{
    const char *line = say(true, "%s", "");
    for (unsigned i = 0; i < node->count; i++) {
        const Wire__Advert *advert = inventory_advert(node->ranks[i]);
        say(false, "%s", i ? " |" : "");
        for (size_t j = 0; j < advert->n_groups; j++)
            if (advert->groups[j]->level == level)
                say(false, "%s%s/%u", line[0] ? " " : "", advert->groups[j]->cpus,
                    advert->groups[j]->cores);
    }
    return line;
}

static const char *object_of(struct inventory *rank, enum level level, unsigned position)
{
    const Wire__Advert *advert = inventory_advert(rank);
    for (size_t i = 0; i < advert->n_groups; i++)
        if (advert->groups[i]->level == level && position-- == 0)
            return advert->groups[i]->object;
    return "";
}

static void check_partition(struct node *node, enum level level)
{
    hwloc_bitmap_t all = hwloc_bitmap_alloc(), part = hwloc_bitmap_alloc();
    for (unsigned i = 0; i < node->count; i++) {
        const Wire__Advert *advert = inventory_advert(node->ranks[i]);
        unsigned cores = 0;
        for (size_t j = 0; j < advert->n_groups; j++) {
            if (advert->groups[j]->level != level)
                continue;
            hwloc_bitmap_list_sscanf(part, advert->groups[j]->cpus);
            assert_false(hwloc_bitmap_intersects(all, part));
            hwloc_bitmap_or(all, all, part);
            cores += advert->groups[j]->cores;
        }
        assert_int_equal(cores, advert->cores);
    }
    assert_true(hwloc_bitmap_isequal(all, node->ranks[0]->allocation.cpus));
    hwloc_bitmap_free(all);
    hwloc_bitmap_free(part);
}

static void every_level_is_a_partition(void **state)
{
    static const char *const machines[] = {
        "pu:1",
        "pu:5",
        "pack:2 numa:2 l3:2 l2:2 l1:1 core:1 pu:2",
        "numa:2 pack:2 core:3 pu:4",
        "pack:2 [numa] [numa] l3:1 core:3 pu:1",
        "pack:2 [numa] l3:2 [numa] core:2 pu:2(indexes=2*8:1*2)",
    };
    for (size_t i = 0; i < COUNT_OF(machines); i++) {
        use_machine(machines[i]);
        for (unsigned ranks = 1; ranks <= MOST_RANKS; ranks++) {
            struct node node = node_of(ranks, NULL);
            for (enum level level = 0; level < LEVEL_COUNT; level++)
                check_partition(&node, level);
            node_fini(&node);
        }
    }
}

static void ranks_straddle_caches(void **state)
{
    use_machine("pack:1 l3:3 core:8 pu:1");
    struct node node = node_of(8, NULL);
    assert_string_equal(groups(&node, LEVEL_L3), "0-2/3 | 3-5/3 | 6-7/2 8/1 | 9-11/3 | 12-14/3 | "
                                                 "15/1 16-17/2 | 18-20/3 | 21-23/3");
    const char *first = object_of(node.ranks[2], LEVEL_L3, 0);
    const char *second = object_of(node.ranks[2], LEVEL_L3, 1);
    assert_string_equal(first, object_of(node.ranks[0], LEVEL_L3, 0));
    assert_string_equal(second, object_of(node.ranks[5], LEVEL_L3, 0));
    assert_string_not_equal(first, second);
    assert_non_null(strstr(first, inventory_advert(node.ranks[0])->host));
    node_fini(&node);
}

static void an_unbound_rank_has_every_object(void **state)
{
    use_machine("pack:2 numa:2 core:1 pu:2(indexes=2*4:1*2)");
    struct node node = node_of(1, NULL);
    assert_string_equal(groups(&node, LEVEL_HWTHREAD), "0/1 4/0 1/1 5/0 2/1 6/0 3/1 7/0");
    assert_string_equal(groups(&node, LEVEL_NUMA), "0,4/1 1,5/1 2,6/1 3,7/1");
    assert_string_equal(groups(&node, LEVEL_SOCKET), "0-1,4-5/2 2-3,6-7/2");
    for (enum level level = LEVEL_NODE; level < LEVEL_COUNT; level++)
        assert_string_equal(groups(&node, level), "0-7/4");
    node_fini(&node);
}

static void a_missing_cache_is_shared_by_nobody(void **state)
{
    use_machine("pack:1 l2:2 core:2 pu:1");
    struct node node = node_of(1, NULL);
    assert_string_equal(groups(&node, LEVEL_L1), "0/1 1/1 2/1 3/1");
    assert_string_equal(groups(&node, LEVEL_L3), "0-1/2 2-3/2");
    node_fini(&node);
}

static void the_nearest_switch_is_the_last_that_is_named(void **state)
{
    static const char *const cases[][3] = {
        {"top.s1.n2", "switch.switch.node", "s1"},
        {"top.s1.n2.example.org", "switch.switch.node", "s1"},
        {"top..n2", "switch.switch.node", "top"},
        {".s[1-2].n2", "switch.switch.node", "s[1-2]"},
        {"..n2", "switch.switch.node", ""},
        {"n2.example.org", "node", ""},
        {"n2", "switch.switch.node", ""},
        {"top.s1.n2", NULL, "s1"},
        {NULL, NULL, ""},
    };
    char name[16];
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_string_equal(network_nearest_switch(name, sizeof name, cases[i][0], cases[i][1]),
                            cases[i][2]);
}

static void a_cu_is_a_switch_or_else_the_host(void **state)
{
    use_machine("core:2 pu:1");
    struct node node = node_of(1, NULL);
    assert_string_equal(object_of(node.ranks[0], LEVEL_CU, 0),
                        inventory_advert(node.ranks[0])->host);
    node_fini(&node);
    setenv("SLURM_TOPOLOGY_ADDR", "top.s1.n2", 1);
    setenv("SLURM_TOPOLOGY_ADDR_PATTERN", "switch.switch.node", 1);
    node = node_of(1, NULL);
    assert_string_equal(object_of(node.ranks[0], LEVEL_CU, 0), "switch:s1");
    node_fini(&node);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(every_level_is_a_partition),
        SANDBOXED(ranks_straddle_caches),
        SANDBOXED(an_unbound_rank_has_every_object),
        SANDBOXED(a_missing_cache_is_shared_by_nobody),
        SANDBOXED(the_nearest_switch_is_the_last_that_is_named),
        SANDBOXED(a_cu_is_a_switch_or_else_the_host),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "tests/unit/machine_fixture.h"

#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>

static struct node node;
static struct placement *held[256];
static unsigned held_count;

static struct placement *hold(struct needs needs, uint64_t avoid)
{
    held[held_count] = placement_take(node.ranks[0], &needs, avoid);
    return held[held_count] ? held[held_count++] : NULL;
}

static void release(unsigned index)
{
    placement_release(held[index]);
    held[index] = NULL;
}

static void release_all(void)
{
    while (held_count > 0)
        release(--held_count);
}

static int leave(void **state)
{
    release_all();
    node_fini(&node);
    return sandbox_leave(state);
}

/* A new lane's CPUs and the bits of its devices, or "no room". */
static const char *take(unsigned cores, unsigned milli_gpus, enum level within)
{
    const struct placement *placement = hold((struct needs){cores, milli_gpus, 0, within}, 0);
    if (!placement)
        return "no room";
    hwloc_cpuset_t cpus = placement_cpus(placement);
    char *list = advert_format_cpus(cpus);
    const char *line = say(true, "%s", list);
    if (milli_gpus)
        say(false, " %#x", (unsigned)placement_devices(placement));
    free(list);
    hwloc_bitmap_free(cpus);
    return line;
}

static void start_with_gpus(const char *machine, const char *buses)
{
    use_machine_with_buses(machine);
    struct probe_report report = {0};
    for (; *buses; buses++)
        report_gpu(&report, VENDOR_NVIDIA, 0, (unsigned)(*buses - '0'));
    node = node_of(1, &report);
}

static void lanes_cross_as_few_boundaries_as_they_can(void **state)
{
    start_with_gpus("pack:2 l3:2 core:4 pu:1", "");
    assert_string_equal(take(3, 0, LEVEL_NODE), "0-2");
    assert_string_equal(take(3, 0, LEVEL_NODE), "4-6");
    assert_string_equal(take(6, 0, LEVEL_NODE), "8-13");
    assert_string_equal(take(2, 0, LEVEL_NODE), "14-15");
    assert_string_equal(take(2, 0, LEVEL_L3), "no room");
    assert_string_equal(take(2, 0, LEVEL_SOCKET), "3,7");
    assert_string_equal(take(1, 0, LEVEL_NODE), "no room");
    release(1);
    assert_string_equal(take(3, 0, LEVEL_L3), "4-6");
}

static void a_core_comes_with_its_threads(void **state)
{
    start_with_gpus("numa:2 core:1 pu:2(indexes=0,2,1,3)", "");
    assert_string_equal(take(1, 0, LEVEL_NODE), "0,2");
    assert_string_equal(take(1, 0, LEVEL_HWTHREAD), "1");
    assert_int_equal(placement_numa(held[0]), 0);
    assert_int_equal(placement_numa(held[1]), 1);
}

static void a_gpu_lane_sits_near_its_device(void **state)
{
    start_with_gpus("pack:2 core:2 pu:1", "31");
    assert_string_equal(take(2, 1000, LEVEL_NODE), "2-3 0x1");
    assert_string_equal(take(2, 1000, LEVEL_NODE), "0-1 0x2");
    release(0);
    release(1);
    assert_string_equal(take(2, 0, LEVEL_NODE), "0-1");
    assert_string_equal(take(1, 1000, LEVEL_NODE), "2 0x1");
    assert_string_equal(take(1, 1000, LEVEL_NODE), "3 0x2");
}

static void cpu_lanes_take_a_devices_last_core_last(void **state)
{
    start_with_gpus("pack:2 core:2 pu:1", "1");
    assert_string_equal(take(1, 0, LEVEL_NODE), "0");
    assert_string_equal(take(1, 0, LEVEL_NODE), "2");
    assert_string_equal(take(1, 0, LEVEL_NODE), "3");
    assert_string_equal(take(1, 1000, LEVEL_NODE), "1 0x1");
}

static void several_devices_are_neighbours_if_possible(void **state)
{
    start_with_gpus("pack:2 core:4 pu:1", "1342");
    assert_string_equal(take(1, 2000, LEVEL_NODE), "0 0x9");
    assert_string_equal(take(1, 3000, LEVEL_NODE), "no room");
    assert_string_equal(take(1, 2000, LEVEL_NODE), "4 0x6");
    release_all();
    assert_string_equal(take(1, 3000, LEVEL_NODE), "0 0x7");
}

static void fractions_fill_one_device_first(void **state)
{
    start_with_gpus("pack:1 core:8 pu:1", "12");
    assert_string_equal(take(1, 500, LEVEL_NODE), "0 0x1");
    assert_string_equal(take(1, 750, LEVEL_NODE), "1 0x2");
    assert_string_equal(take(1, 250, LEVEL_NODE), "2 0x2");
    assert_string_equal(take(1, 1000, LEVEL_NODE), "no room");
    assert_int_equal(inventory_telemetry(node.ranks[0])->devices[1]->used_milli, 1000);
    release(0);
    assert_string_equal(take(1, 1000, LEVEL_NODE), "0 0x1");
}

static void a_retired_device_is_listed_and_never_used(void **state)
{
    start_with_gpus("pack:1 core:4 pu:1", "12");
    const struct needs half = {1, 500, 0, LEVEL_NODE};
    placement_retire_devices(hold(half, 0), "on\033fire");
    assert_string_equal(inventory_advert(node.ranks[0])->devices[0]->fault, "on\\x1bfire");
    assert_int_equal(placement_capacity(node.ranks[0], &half, 0), 2);
    assert_null(hold(half, 2));
    assert_int_equal(placement_devices(hold(half, 0)), 2);
}

static void as_many_lanes_fit_as_the_capacity_says(void **state)
{
    start_with_gpus("pack:2 numa:1(memory=6000) l3:2 core:3 pu:2", "134");
    static const unsigned shares[] = {0, 300, 1000, 2000};
    for (enum level within = 0; within < LEVEL_COUNT; within++) {
        for (unsigned i = 0; i < 13 * COUNT_OF(shares) * 4; i++) {
            const struct needs needs = {1 + i % 13, shares[i / 13 % 4], i / 52 & 1 ? 2500 : 0,
                                        within};
            const uint64_t avoid = i / 52 & 2;
            while (hold(needs, avoid))
                assert_false(placement_devices(held[held_count - 1]) & avoid);
            assert_int_equal(held_count, placement_capacity(node.ranks[0], &needs, avoid));
            release_all();
        }
    }
    assert_int_equal(placement_capacity(node.ranks[0], &(struct needs){2, 0, 0, LEVEL_L3}, 0), 4);
    assert_int_equal(placement_capacity(node.ranks[0], &(struct needs){1, 0, 2500, LEVEL_L3}, 0),
                     4);
}

static void memory_is_bound_to_a_numa_node(void **state)
{
    node = node_of(1, NULL);
    void *page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    int policy;
    if (syscall(SYS_get_mempolicy, &policy, NULL, 0, page, MPOL_F_ADDR) != 0)
        skip();
    assert_int_equal(policy, MPOL_DEFAULT);
    placement_bind_memory(node.ranks[0], placement_numa(hold((struct needs){1}, 0)), page, 1);
    syscall(SYS_get_mempolicy, &policy, NULL, 0, page, MPOL_F_ADDR);
    assert_int_not_equal(policy, MPOL_DEFAULT);
    munmap(page, 1);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, sandbox_enter, leave)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(lanes_cross_as_few_boundaries_as_they_can),
        TEST(a_core_comes_with_its_threads),
        TEST(a_gpu_lane_sits_near_its_device),
        TEST(cpu_lanes_take_a_devices_last_core_last),
        TEST(several_devices_are_neighbours_if_possible),
        TEST(fractions_fill_one_device_first),
        TEST(a_retired_device_is_listed_and_never_used),
        TEST(as_many_lanes_fit_as_the_capacity_says),
        TEST(memory_is_bound_to_a_numa_node),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

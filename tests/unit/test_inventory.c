/* What ranks are allowed of a node, and how they divide it. */
#include "tests/unit/machine_fixture.h"

/* Replaces the CPUs in the last rank's view, as a launcher's binding would. */
static void bind_last(struct node *node, char *cpus)
{
    struct slice *packed = &node->views[node->count - 1];
    Wire__View *view = wire__view__unpack(NULL, packed->size, packed->data);
    Wire__View bound = *view;
    bound.cpus = cpus;
    slice_release(packed);
    *packed = slice_alloc(wire__view__get_packed_size(&bound));
    wire__view__pack(&bound, packed->data);
    wire__view__free_unpacked(view, NULL);
}

static const char *outcome_when_bound(unsigned count, char *const *bindings)
{
    struct node node = {0};
    for (unsigned i = 0; i < count; i++) {
        node_add(&node, NULL);
        bind_last(&node, bindings[i]);
    }
    node_settle(&node);
    return outcome(node);
}

static void unbound_ranks_get_runs_of_whole_cores(void **state)
{
    use_machine("pack:2 core:4 pu:2(indexes=2*8:1*2)");
    assert_string_equal(outcome(node_of(1, NULL)), "0-15");
    assert_string_equal(outcome(node_of(2, NULL)), "0-3,8-11 4-7,12-15");
    assert_string_equal(outcome(node_of(3, NULL)), "0-2,8-10 3-5,11-13 6-7,14-15");
}

static void ranks_beyond_the_cores_get_nothing(void **state)
{
    use_machine("core:2 pu:2");
    struct node node = node_of(4, NULL);
    const Wire__Advert *spare = inventory_advert(node.ranks[3]);
    assert_int_equal(spare->memory + spare->n_groups, 0);
    assert_int_equal(inventory_telemetry(node.ranks[3])->free_memory, 0);
    assert_null(placement_take(node.ranks[3], &(struct needs){1, .within = LEVEL_NODE}, 0));
    assert_string_equal(outcome(node), "0-1 2-3 - -");
}

static void bindings_are_kept(void **state)
{
    use_machine("pack:2 core:4 pu:1");
    assert_string_equal(outcome_when_bound(2, (char *[]){"6-7", "1"}), "6-7 1");
    assert_string_equal(outcome_when_bound(4, (char *[]){"0-3", "4-7", "0-3", "4-7"}),
                        "0-1 4-5 2-3 6-7");
    assert_string_equal(outcome_when_bound(2, (char *[]){"0-7", "0"}), "1-7 0");
    assert_string_equal(outcome_when_bound(3, (char *[]){"0-1", "1-2", "0"}), "1 2 0");
    use_machine("core:2 pu:2");
    assert_string_equal(outcome_when_bound(4, (char *[]){"0", "1", "2", "3"}), "0 - 2 -");
}

static void check_devices_over_ranks(unsigned devices, unsigned ranks, unsigned cores)
{
    char ids[32] = "";
    for (unsigned i = 0; i < devices; i++)
        snprintf(ids + strlen(ids), sizeof ids - strlen(ids), "%s%u", i ? "," : "", i);
    setenv("CUDA_VISIBLE_DEVICES", ids, 1);
    use_machine(say(true, "core:%u pu:1", cores));
    struct node node = node_of(ranks, NULL);
    unsigned seen = 0, total_cores = 0;
    for (unsigned i = 0; i < ranks; i++) {
        const Wire__Advert *advert = inventory_advert(node.ranks[i]);
        total_cores += advert->cores;
        assert_in_range(advert->cores, cores / ranks, (cores + ranks - 1) / ranks);
        const unsigned working = MIN(ranks, cores);
        if (advert->cores)
            assert_in_range(advert->n_devices, devices / working,
                            (devices - 1 + working) / working);
        else
            assert_int_equal(advert->n_devices, 0);
        for (size_t j = 0; j < advert->n_devices; j++)
            assert_int_equal(id_number(advert->devices[j]->id), seen++);
    }
    assert_int_equal(seen, devices);
    assert_int_equal(total_cores, cores);
    node_fini(&node);
}

static void every_count_of_devices_over_every_count_of_ranks(void **state)
{
    static const unsigned cores[] = {1, 3, 8, 24};
    for (size_t i = 0; i < COUNT_OF(cores); i++)
        for (unsigned devices = 0; devices <= 8; devices++)
            for (unsigned ranks = 1; ranks <= 8; ranks++)
                check_devices_over_ranks(devices, ranks, cores[i]);
}

static void a_device_goes_to_a_rank_near_it(void **state)
{
    use_machine_with_buses("pack:2 core:4 pu:1");
    struct probe_report report = {0};
    report_gpu(&report, VENDOR_NVIDIA, 0, 3);
    report_gpu(&report, VENDOR_NVIDIA, 0, 4);
    assert_string_equal(outcome(node_of(2, &report)), "0-3 4-7[0,1]");
    assert_string_equal(outcome(node_of(4, &report)), "0-1 2-3 4-5[0] 6-7[1]");
    report_gpu(&report, VENDOR_NVIDIA, 0, 1);
    assert_string_equal(outcome(node_of(2, &report)), "0-3[2] 4-7[0,1]");
}

static void each_rank_sees_its_own_gpu_as_number_0(void **state)
{
    use_machine("core:2 pu:1");
    struct node node = {0};
    node_add(&node, NULL);
    setenv("CUDA_VISIBLE_DEVICES", "0", 1);
    for (unsigned bus = 1; bus <= 2; bus++) {
        struct probe_report report = {0};
        report_gpu(&report, VENDOR_NVIDIA, 0, bus);
        node_add(&node, &report);
    }
    node_settle(&node);
    /* There are too few cores, and they go to the ranks that have a device. */
    assert_string_equal(outcome(node), "- 0[0] 1[0]");
}

static void memory_goes_with_cores(void **state)
{
    use_machine("numa:2(memory=4294967296) core:2 pu:1");
    struct node node = node_of(3, NULL);
    assert_int_equal(inventory_advert(node.ranks[0])->memory, 4 * GIB);
    assert_int_equal(inventory_advert(node.ranks[2])->memory, 2 * GIB);
    assert_in_range(inventory_telemetry(node.ranks[2])->free_memory, 1, 2 * GIB);
    node_fini(&node);
}

static uint64_t memory_of_one_rank(void)
{
    struct node node = node_of(1, NULL);
    const uint64_t memory = inventory_advert(node.ranks[0])->memory;
    node_fini(&node);
    return memory;
}

static void slurm_limits_the_node(void **state)
{
    use_machine("core:8 pu:1");
    setenv("SLURM_JOB_ID", "7", 1);
    setenv("SLURM_CPUS_ON_NODE", "3", 1);
    assert_string_equal(outcome(node_of(2, NULL)), "0-1 2");
    setenv("SLURM_MEM_PER_CPU", "100", 1);
    assert_int_equal(memory_of_one_rank(), 300 * MIB);
    setenv("SLURM_MEM_PER_NODE", "200", 1);
    assert_int_equal(memory_of_one_rank(), 200 * MIB);
    setenv("SLURM_CPUS_ON_NODE", "3(x2)", 1);
    assert_string_equal(outcome(node_of(1, NULL)), "0-7");
}

static void pbs_limits_the_node(void **state)
{
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    put_file("nodes", say(true, "%s\n%s.example.org\nx%s\n", host, host, host), 0600);
    use_machine("core:8 pu:1");
    setenv("NCPUS", "3", 1);
    assert_string_equal(outcome(node_of(1, NULL)), "0-7");
    setenv("PBS_NODEFILE", "nodes", 1);
    assert_string_equal(outcome(node_of(1, NULL)), "0-5");
    setenv("PBS_NUM_PPN", "2", 1);
    assert_string_equal(outcome(node_of(1, NULL)), "0-1");
}

static void the_tightest_ancestor_of_a_cgroup_counts(void **state)
{
    mkdir("job", 0700);
    mkdir("job/step", 0700);
    put_file("job/memory.max", "4096\n", 0600);
    put_file("job/memory.stat", "anon 100\nfile 900\ninactive_anon 7\nshmem 20\n", 0600);
    put_file("job/cpu.max", "max 100000\n", 0600);
    put_file("job/step/memory.max", "max\n", 0600);
    put_file("job/step/cpu.max", "250000 100000\n", 0600);
    struct cgroup_limits limits;
    cgroup_read(&limits, "0::/job/step/task\n", sandbox);
    assert_int_equal(limits.memory, 4096);
    assert_int_equal(limits.cores, 3);
    assert_int_equal(cgroup_memory_used(&limits), 120);
    cgroup_read(&limits, "0::/\nnonsense\n", sandbox);
    assert_int_equal(limits.memory + limits.cores, 0);
}

static void version_1_cgroups_count(void **state)
{
    mkdir("memory", 0700);
    mkdir("memory/job", 0700);
    mkdir("cpu", 0700);
    put_file("memory/memory.limit_in_bytes", "9223372036854771712\n", 0600);
    put_file("memory/job/memory.limit_in_bytes", "8192\n", 0600);
    put_file("memory/job/memory.stat", "rss 1\nshmem 2\ntotal_rss 30\ntotal_shmem 4\n", 0600);
    put_file("cpu/cpu.cfs_quota_us", "200000\n", 0600);
    put_file("cpu/cpu.cfs_period_us", "100000\n", 0600);
    struct cgroup_limits limits;
    cgroup_read(&limits, "4:memory:/job\n3:cpuset:/\n2:cpu,cpuacct:/docker/1f\n", sandbox);
    assert_int_equal(limits.memory, 8192);
    assert_int_equal(limits.cores, 2);
    assert_int_equal(cgroup_memory_used(&limits), 34);
    put_file("cpu/cpu.cfs_quota_us", "-1\n", 0600);
    cgroup_read(&limits, "4:memory:/\n2:cpu,cpuacct:/\n", sandbox);
    assert_int_equal(limits.memory + limits.cores, 0);
}

static void a_garbled_view_is_an_error(void **state)
{
    use_machine("core:2 pu:1");
    struct node node = {0};
    node_add(&node, NULL);
    node_add(&node, NULL);
    memset(node.views[1].data, 0xff, node.views[1].size);
    assert_int_equal(inventory_settle(node.ranks[0], node.views, 2, 0, NULL), INSPAN_EPROTOCOL);
    node_fini(&node);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(unbound_ranks_get_runs_of_whole_cores),
        SANDBOXED(ranks_beyond_the_cores_get_nothing),
        SANDBOXED(bindings_are_kept),
        SANDBOXED(every_count_of_devices_over_every_count_of_ranks),
        SANDBOXED(a_device_goes_to_a_rank_near_it),
        SANDBOXED(each_rank_sees_its_own_gpu_as_number_0),
        SANDBOXED(memory_goes_with_cores),
        SANDBOXED(slurm_limits_the_node),
        SANDBOXED(pbs_limits_the_node),
        SANDBOXED(the_tightest_ancestor_of_a_cgroup_counts),
        SANDBOXED(version_1_cgroups_count),
        SANDBOXED(a_garbled_view_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

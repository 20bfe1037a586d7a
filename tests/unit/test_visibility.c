/* Which devices count, and the environment that shows a lane its own. */
#include "tests/unit/machine_fixture.h"

#include "worker/machine/drivers.h"

#define UUID "5ebe9f43-0000-0000-0000-000000000001"

static const struct probe_report no_opencl;

/* The devices that count, as "id@bus". */
static const char *found(const struct probe_report *report)
{
    static struct visibility visibility;
    static struct devices devices;
    visibility_read(&visibility);
    devices_find(&devices, report, &visibility, OPENCL_GPU);
    const char *line = say(true, "%s", "");
    for (const struct device *device = devices.list; device < devices.list + devices.count;
         device++)
        say(false, "%s%s%s%.2s", line[0] ? " " : "", device->id, device->bus[0] ? "@" : "",
            device->bus[0] ? device->bus + strlen("0000:") : "");
    return line;
}

static struct probe_report gpus(enum vendor vendor, unsigned first_bus, unsigned count)
{
    struct probe_report report = {0};
    for (unsigned i = 0; i < count; i++)
        report_gpu(&report, vendor, 0, first_bus + i);
    return report;
}

static void set_as_slurm_does(const char *ids)
{
    setenv("CUDA_VISIBLE_DEVICES", ids, 1);
    setenv("ROCR_VISIBLE_DEVICES", ids, 1);
    setenv("GPU_DEVICE_ORDINAL", ids, 1);
    setenv("ZE_AFFINITY_MASK", ids, 1);
}

static void ids_are_text(void **state)
{
    static const char *const cases[][2] = {
        {"3,1", "3 1"}, {"GPU-5ebe,MIG-GPU-5ebe/1/0", "GPU-5ebe MIG-GPU-5ebe/1/0"},
        {"-1", ""},     {"0,2,-1,1", "0 2"},
        {"", ""},       {"NoDevFiles", ""},
        {"1,1", "1"},   {"1, 2,", "1 2"},
    };
    assert_string_equal(found(&no_opencl), "");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setenv("CUDA_VISIBLE_DEVICES", cases[i][0], 1);
        assert_string_equal(found(&no_opencl), cases[i][1]);
    }
}

static void amds_variables_are_layers(void **state)
{
    setenv("HIP_VISIBLE_DEVICES", "2,0,9", 1);
    assert_string_equal(found(&no_opencl), "2 0 9");
    setenv("ROCR_VISIBLE_DEVICES", "4,5,GPU-f980", 1);
    assert_string_equal(found(&no_opencl), "GPU-f980 4");
}

static void slurms_variables_are_one_pool(void **state)
{
    set_as_slurm_does("2,3");
    assert_string_equal(found(&no_opencl), "2 3");
    for (enum vendor vendor = 0; vendor < VENDOR_OTHER; vendor++) {
        const struct probe_report report = gpus(vendor, 7, 2);
        assert_string_equal(found(&report), "2@07 3@08");
    }
}

static void only_allowed_devices_count(void **state)
{
    struct probe_report report = gpus(VENDOR_NVIDIA, 1, 3);
    snprintf(report.devices[1].uuid, sizeof report.devices[1].uuid, UUID);
    static const char *const cases[][2] = {
        {"2", "2@03"},
        {"GPU-5ebe9f43", "GPU-5ebe9f43@02"},
        {"-1", ""},
        {"4,5,6,7", "4@01 5@02 6@03"},
    };
    assert_string_equal(found(&report), "0@01 1@02 2@03");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        setenv("CUDA_VISIBLE_DEVICES", cases[i][0], 1);
        assert_string_equal(found(&report), cases[i][1]);
    }
}

static void mig_instances_of_one_gpu_are_devices(void **state)
{
    use_machine("core:2 pu:1");
    setenv("CUDA_VISIBLE_DEVICES", "MIG-a,MIG-b", 1);
    const struct probe_report report = gpus(VENDOR_NVIDIA, 1, 1);
    assert_string_equal(outcome(node_of(2, &report)), "0[MIG-a] 1[MIG-b]");
}

static void two_platforms_show_one_gpu(void **state)
{
    struct probe_report report = {0};
    report_gpu(&report, VENDOR_AMD, 1, 1);
    report_gpu(&report, VENDOR_AMD, 1, 2);
    report_gpu(&report, VENDOR_AMD, 2, 0);
    report_gpu(&report, VENDOR_AMD, 0, 2);
    setenv("ROCR_VISIBLE_DEVICES", "1", 1);
    assert_string_equal(found(&report), "1@02");
    unsetenv("ROCR_VISIBLE_DEVICES");
    report_gpu(&report, VENDOR_AMD, 0, 1);
    assert_string_equal(found(&report), "0@02 1@01");
}

static void a_named_gpu_counts_beside_another_vendors(void **state)
{
    const struct probe_report report = gpus(VENDOR_INTEL, 2, 1);
    setenv("CUDA_VISIBLE_DEVICES", "0", 1);
    assert_string_equal(found(&report), "0@02 0");
}

static void drivers_of_cpus_are_not_loaded(void **state)
{
    setenv("OCL_ICD_VENDORS", sandbox, 1);
    setenv("POCL_DEVICES", "pthread basic", 1);
    assert_string_equal(drivers_rule_out(OPENCL_ALL), "no OpenCL driver is installed");
    put_file("a.icd", "/opt/lib/libpocl.so.2\n", 0600);
    assert_string_equal(drivers_rule_out(OPENCL_GPU), DRIVERS_ONLY_CPUS);
    assert_null(drivers_rule_out(OPENCL_ALL));
    setenv("POCL_DEVICES", "pthread cuda", 1);
    assert_null(drivers_rule_out(OPENCL_GPU));
    setenv("POCL_DEVICES", "pthread", 1);
    put_file("b.icd", "libnvidia-opencl.so.1\n", 0600);
    assert_null(drivers_rule_out(OPENCL_GPU));
}

/* The environment of the `position`th such lane of a lone rank, from 0. */
static const char *environment(const struct probe_report *report, unsigned milli_gpus,
                               unsigned position, char *const *submitted)
{
    use_machine("core:8 pu:1");
    struct node node = node_of(1, report);
    struct placement *lanes[4];
    for (unsigned i = 0; i <= position; i++)
        lanes[i] = placement_take(node.ranks[0], &(struct needs){2, milli_gpus, 0, LEVEL_NODE}, 0);
    size_t count = 0;
    while (submitted && submitted[count])
        count++;
    char **entries = placement_environment(lanes[position], submitted, count, "EXTRA=1");
    const char *line = say(true, "%s", "");
    for (char **entry = entries; *entry; entry++)
        say(false, "%s ", *entry);
    free(entries);
    for (unsigned i = 0; i <= position; i++)
        placement_release(lanes[i]);
    node_fini(&node);
    return line;
}

#define SHOWN(cuda, rocr, hip, ze)                                                                 \
    "CUDA_VISIBLE_DEVICES=" cuda " ROCR_VISIBLE_DEVICES=" rocr " HIP_VISIBLE_DEVICES=" hip         \
    " GPU_DEVICE_ORDINAL=" hip " ZE_AFFINITY_MASK=" ze " "
#define HIDDEN SHOWN("", "", "-1", "-1")
#define USUAL "OMP_NUM_THREADS=2 EXTRA=1 "

static void the_launchers_variables_are_removed(void **state)
{
    char *submitted[] = {"HOME=/h",
                         "OMPI_COMM_WORLD_RANK=1",
                         "PMIX_RANK=1",
                         "PRTE_LAUNCHED=1",
                         "SLURM_JOB_ID=3",
                         "PBS_NODEFILE=n",
                         "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
                         "SLURM_CONF=c",
                         "INSPAN_EXECUTOR=1",
                         "INSPAN_OPENCL_DEVICE=0//P",
                         "CUDA_VISIBLE_DEVICES=5",
                         "EXTRA=0",
                         "EXTRAS=0",
                         NULL};
    assert_string_equal(environment(NULL, 0, 0, submitted),
                        "HOME=/h OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 SLURM_CONF=c EXTRAS=0 " USUAL);
}

static void the_users_thread_count_stays_but_not_that_of_pbs(void **state)
{
    assert_string_equal(environment(NULL, 0, 0, (char *[]){"OMP_NUM_THREADS=9", NULL}),
                        "OMP_NUM_THREADS=9 EXTRA=1 ");
    char *pbs[] = {"OMP_NUM_THREADS=9", "NCPUS=9", "PBS_JOBID=1", NULL};
    assert_string_equal(environment(NULL, 0, 0, pbs), "NCPUS=9 " USUAL);
}

static void nothing_filters_twice(void **state)
{
    set_as_slurm_does("2,3,5,7");
    assert_string_equal(environment(NULL, 1000, 1, NULL), SHOWN("3", "3", "0", "3") USUAL);
    assert_string_equal(environment(NULL, 2000, 1, NULL), SHOWN("5,7", "5,7", "0,1", "5,7") USUAL);
    const struct probe_report amd = gpus(VENDOR_AMD, 1, 4);
    assert_string_equal(environment(&amd, 1000, 1, NULL),
                        SHOWN("0", "3", "0", "3") "INSPAN_OPENCL_DEVICE=0/0000:02:00.0/P1 " USUAL);
}

static void a_lane_sees_no_gpu_but_its_own(void **state)
{
    struct probe_report report = gpus(VENDOR_NVIDIA, 1, 1);
    report_gpu(&report, VENDOR_INTEL, 0, 2);
    assert_string_equal(environment(&report, 0, 0, NULL), HIDDEN USUAL);
    assert_string_equal(environment(&report, 1000, 1, NULL),
                        SHOWN("", "0", "0", "0") "INSPAN_OPENCL_DEVICE=0/0000:02:00.0/P2 " USUAL);
    setenv("CUDA_VISIBLE_DEVICES", "-1", 1);
    assert_string_equal(environment(NULL, 0, 0, NULL), HIDDEN USUAL);
}

static void identical_devices_are_told_apart(void **state)
{
    struct probe_report report = {0};
    report_gpu(&report, VENDOR_OTHER, 0, 0);
    report_gpu(&report, VENDOR_OTHER, 0, 0);
    setenv("POCL_DEVICES", "pthread pthread", 1);
    assert_string_equal(environment(&report, 1000, 1, (char *[]){"POCL_DEVICES=basic", NULL}),
                        "POCL_DEVICES=pthread pthread " SHOWN(
                            "1", "1", "0", "1") "INSPAN_OPENCL_DEVICE=1//P3 " USUAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SANDBOXED(ids_are_text),
        SANDBOXED(amds_variables_are_layers),
        SANDBOXED(slurms_variables_are_one_pool),
        SANDBOXED(only_allowed_devices_count),
        SANDBOXED(mig_instances_of_one_gpu_are_devices),
        SANDBOXED(two_platforms_show_one_gpu),
        SANDBOXED(a_named_gpu_counts_beside_another_vendors),
        SANDBOXED(drivers_of_cpus_are_not_loaded),
        SANDBOXED(the_launchers_variables_are_removed),
        SANDBOXED(the_users_thread_count_stays_but_not_that_of_pbs),
        SANDBOXED(nothing_filters_twice),
        SANDBOXED(a_lane_sees_no_gpu_but_its_own),
        SANDBOXED(identical_devices_are_told_apart),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

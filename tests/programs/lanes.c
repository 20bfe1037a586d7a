/* Runs a job whose results say where they were worked, and prints each as a line of JSON.
 *
 *   lanes [KEY=VALUE…]
 *
 *   needs=CORES,GPUS,MIB,LEVEL   what a package needs; several are alternatives
 *   work=cpu|gpu|both            the callbacks that it has
 *   count=N                      packages
 *   meet=N                       no package ends before N lanes have one
 *   hold=FILE                    nor before that file exists
 *   opencl=open|kernel|typo      GPU lanes open their device, also run a kernel, or fail to build
 * it break=setup|work|status      how lanes fail on the device that has CUDA's number 0 shared=MIB,
 * per_numa=1       shared data */
#include "tests/programs/checked/require.h"

#include <inspan/opencl.h>

#include <fcntl.h>
#include <glob.h>
#include <jansson.h>
#include <sched.h>
#include <unistd.h>

static char **arguments;

static const char *value_of(const char *argument, const char *key)
{
    const size_t length = strlen(key);
    return strncmp(argument, key, length) == 0 && argument[length] == '=' ? argument + length + 1
                                                                          : NULL;
}

static const char *option(const char *key, const char *otherwise)
{
    for (char **argument = arguments; *argument; argument++)
        if (value_of(*argument, key))
            return value_of(*argument, key);
    return otherwise;
}

static size_t number(const char *key, const char *otherwise)
{
    return strtoul(option(key, otherwise), NULL, 10);
}

static bool chosen(const char *key, const char *value)
{
    return strcmp(option(key, ""), value) == 0;
}

static bool breaks_in(const char *where)
{
    const char *id = getenv("CUDA_VISIBLE_DEVICES");
    return chosen("break", where) && id && strcmp(id, "0") == 0;
}

/* Lanes meet through files in the working directory. */
static void meet(void)
{
    char name[32];
    snprintf(name, sizeof name, "lane.%d", (int)getpid());
    close(open(name, O_CREAT | O_WRONLY | O_CLOEXEC, 0600));
    for (;; usleep(2000)) {
        glob_t lanes = {0};
        glob("lane.*", GLOB_NOSORT, NULL, &lanes);
        const size_t count = lanes.gl_pathc;
        globfree(&lanes);
        if (count >= number("meet", "0") && access(option("hold", "."), F_OK) == 0)
            return;
    }
}

static json_t *own_cpus(void)
{
    cpu_set_t set;
    json_t *cpus = json_array();
    sched_getaffinity(0, sizeof set, &set);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &set))
            json_array_append_new(cpus, json_integer(cpu));
    return cpus;
}

static json_t *own_environment(void)
{
    json_t *variables = json_array();
    for (char **entry = environ; *entry; entry++)
        json_array_append_new(variables, json_string(*entry));
    return variables;
}

/* The device, inode and offset of the memory that holds `data`. */
static json_t *backing_of(const void *data)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    require(maps, "cannot read the mappings");
    json_t *backing = NULL;
    for (char line[4096]; !backing && fgets(line, sizeof line, maps);) {
        char *at;
        const uintptr_t start = strtoul(line, &at, 16), end = strtoul(at + 1, &at, 16);
        const unsigned long offset = strtoul(at + strlen(" r--s "), &at, 16);
        if (start <= (uintptr_t)data && (uintptr_t)data < end)
            backing = json_sprintf("%lu+%lu", strtoul(strchr(at + 1, ' '), NULL, 10),
                                   offset + (uintptr_t)data - start);
    }
    fclose(maps);
    return backing;
}

/* Takes `device`, which may be NULL. */
static int report(inspan_task *task, json_t *device, inspan_buffer *result)
{
    meet();
    json_t *lane =
        json_pack("{si si si si si so so so* so*}", "pid", getpid(), "worker", getppid(), "variant",
                  inspan_task_variant(task), "cores", inspan_task_cores(task), "gpus",
                  inspan_task_gpus(task), "cpus", own_cpus(), "env", own_environment(), "device",
                  device, "shared", backing_of(inspan_task_shared(task).data));
    char *text = json_dumps(lane, 0);
    const int code = inspan_append(result, text, strlen(text));
    free(text);
    json_decref(lane);
    return code;
}

static int work(inspan_task *task, inspan_bytes package, inspan_buffer *result)
{
    return report(task, NULL, result);
}

static int run_kernel(inspan_task *task, const inspan_opencl *opencl)
{
    const char *source = chosen("opencl", "typo")
                             ? "kernel void answer(global int *out) { *out = no_such_name; }"
                             : "kernel void answer(global int *out) { *out = ANSWER; }";
    cl_kernel kernel;
    const int code = inspan_opencl_build(task, source, "-DANSWER=42", "answer", &kernel);
    if (code)
        return code;
    cl_int answer = 0;
    cl_mem out = clCreateBuffer(opencl->context, CL_MEM_WRITE_ONLY, sizeof answer, NULL, NULL);
    clSetKernelArg(kernel, 0, sizeof(cl_mem), &out);
    clEnqueueNDRangeKernel(opencl->queue, kernel, 1, NULL, &(size_t){1}, NULL, 0, NULL, NULL);
    clEnqueueReadBuffer(opencl->queue, out, CL_TRUE, 0, sizeof answer, &answer, 0, NULL, NULL);
    clReleaseMemObject(out);
    clReleaseKernel(kernel);
    return answer == 42 ? 0 : inspan_fail(task, "the kernel answered %d", answer);
}

static json_t *describe_device(const inspan_opencl *opencl)
{
    cl_device_id devices[8];
    cl_uint count = 0, position = 0;
    cl_ulong memory = 0;
    char platform[64] = "";
    clGetDeviceIDs(opencl->platform, CL_DEVICE_TYPE_ALL, 8, devices, &count);
    while (position < count && devices[position] != opencl->device)
        position++;
    clGetDeviceInfo(opencl->device, CL_DEVICE_GLOBAL_MEM_SIZE, sizeof memory, &memory, NULL);
    clGetPlatformInfo(opencl->platform, CL_PLATFORM_NAME, sizeof platform, platform, NULL);
    return json_pack("{ss si si si}", "platform", platform, "position", position, "of", count,
                     "mib", (int)(memory >> 20));
}

static int work_gpu(inspan_task *task, inspan_bytes package, inspan_buffer *result)
{
    if (breaks_in("work"))
        return inspan_fail_device(task, "fell off the bus");
    if (breaks_in("status"))
        return inspan_opencl_check(task, CL_DEVICE_NOT_AVAILABLE, "fell off the bus");
    if (!option("opencl", NULL))
        return report(task, NULL, result);
    inspan_opencl opencl;
    int code = inspan_opencl_get(task, &opencl);
    if (!code && !chosen("opencl", "open"))
        code = run_kernel(task, &opencl);
    return code ? code : report(task, describe_device(&opencl), result);
}

static int setup(inspan_task *task, void **state)
{
    return breaks_in("setup") ? inspan_fail(task, "fell off the bus") : 0;
}

static int build(void *user, uint64_t index, inspan_buffer *package)
{
    return index < number("count", "24") ? 0 : INSPAN_END;
}

static int process(void *user, uint64_t index, inspan_bytes result)
{
    return printf("%.*s\n", (int)result.size, (const char *)result.data) < 0;
}

static size_t parse_needs(inspan_needs *needs)
{
    size_t count = 0;
    for (char **argument = arguments; *argument && count < INSPAN_MAX_ALTERNATIVES; argument++) {
        const char *text = value_of(*argument, "needs");
        if (!text)
            continue;
        char *at;
        inspan_needs *next = &needs[count++];
        next->cores = (unsigned)strtoul(text, &at, 10);
        next->gpus = *at ? strtod(at + 1, &at) : 0;
        next->memory = *at ? strtoull(at + 1, &at, 10) << 20 : 0;
        next->within = *at ? at + 1 : NULL;
    }
    return count;
}

int main(int argc, char **argv)
{
    arguments = argv + 1;
    inspan_serve(&(inspan_program){
        .work = chosen("work", "gpu") ? NULL : work,
        .work_gpu = chosen("work", "gpu") || chosen("work", "both") ? work_gpu : NULL,
        .setup = setup,
    });

    inspan_needs needs[INSPAN_MAX_ALTERNATIVES] = {0};
    const size_t alternatives = parse_needs(needs);
    const size_t shared_size = number("shared", "0") << 20;
    void *shared = calloc(1, shared_size + 1);
    inspan_job job = {.build = build,
                      .process = process,
                      .shared = {shared, shared_size},
                      .shared_per_numa = number("per_numa", "0")};
    if (alternatives > 1) {
        job.alternatives = needs;
        job.alternative_count = alternatives;
    } else {
        job.needs = needs[0];
    }
    inspan_error error;
    const int code = inspan_run(&job, &error);
    free(shared);
    if (code)
        fprintf(stderr, "%s\n", error.message);
    return code ? inspan_exit_status(&error) : 0;
}
